"""Marks for text that only running a command would reveal. They are Unicode noncharacters, so no text needs them."""

UNKNOWN = "\ufdd0"  # anything at all
NAME = "\ufdd1"  # one harmless word with no slash in it: a date, a number, a branch
DOWNLOADED = "\ufdd2"  # anything at all, from the network
SPLIT = "\ufdd3"  # the border between two items of a list
OWN_JOB = "%job"  # the id of a process that the same command started

_SHOWN = str.maketrans({UNKNOWN: "…", NAME: "…", DOWNLOADED: "…", SPLIT: " "})


def is_unknown(text: str) -> bool:
    return UNKNOWN in text or DOWNLOADED in text


def is_exact(text: str) -> bool:
    return not is_unknown(text) and NAME not in text


def shown(text: str) -> str:
    return text.translate(_SHOWN)
