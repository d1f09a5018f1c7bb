"""The few styles that depend on the terminal's background: tints, and the colours of code."""

import os

from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

Colour = tuple[int, int, int]

ADDED, REMOVED = "class:added", "class:removed"
ADDED_WORD, REMOVED_WORD = "class:added-word", "class:removed-word"
BAND = "class:band"  # behind the selected row

_GREEN, _RED, _GREY = (46, 160, 67), (248, 81, 73), (128, 128, 128)
_MIXES = {  # a colour, and its share against a dark background and a light one
    "added": (_GREEN, 0.18, 0.15),
    "removed": (_RED, 0.16, 0.13),
    "added-word": (_GREEN, 0.42, 0.38),
    "removed-word": (_RED, 0.40, 0.34),
    "band": (_GREY, 0.22, 0.16),
}
# A mix would be rounded to grey in 256 colours, so these are taken from that palette: dark, then light.
_OF_256 = {
    "added": ("#005f00", "#d7ffd7"),
    "removed": ("#5f0000", "#ffd7d7"),
    "added-word": ("#008700", "#87ff87"),
    "removed-word": ("#af0000", "#ffafaf"),
    "band": ("#303030", "#eeeeee"),
}
_UNTINTED = {"added": "ansigreen", "removed": "ansired", "added-word": "bold", "removed-word": "bold"}
# Nothing here is red or green, which mean removed and added.
_CODE = {
    "keyword": ("ansibrightmagenta", "ansimagenta"),
    "string": ("ansibrightyellow", "ansiblue"),
    "name": ("ansibrightcyan", "ansicyan"),
    "comment": ("dim italic", "dim italic"),
}
_ON_DARK = {
    "gutter": "#eeeeee",
    "keyword": "#ffafff",
    "string": "#ffffaf",
    "name": "#afffff",
    "comment": "nodim #c6c6c6",
}
_ON_LIGHT = {"accent": "ansiblue", "warning": "#875f00", "name": "#005f87"}
_INPUT = {"cursor-line": "nounderline", "incsearch": "reverse", "selected": "reverse", "control-character": "reverse"}
_BLACK, _WHITE = (24, 24, 24), (255, 255, 255)


def colour_depth() -> ColorDepth | None:
    """None leaves it to prompt_toolkit, which never guesses true colour."""
    true_colour = os.environ.get("COLORTERM") in ("truecolor", "24bit")
    return ColorDepth.from_env() or (ColorDepth.TRUE_COLOR if true_colour else None)


def background_from_environment() -> Colour | None:
    index = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return None if not index.isdecimal() else _WHITE if index in ("7", "15") else _BLACK


def _mixed(background: Colour, colour: Colour, share: float) -> str:
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(background, colour, strict=True))


def theme(background: Colour | None, depth: ColorDepth) -> Style:
    if depth in (ColorDepth.MONOCHROME, ColorDepth.ANSI_COLORS_ONLY):
        code = {name: colours[1] for name, colours in _CODE.items()}
        on_sides = {f"{side} {name}": _UNTINTED[side] for side in ("added", "removed") for name in _CODE}
        return Style.from_dict(_INPUT | _UNTINTED | code | on_sides)
    red, green, blue = background or _BLACK
    light = 0.3 * red + 0.6 * green + 0.1 * blue > 128
    tints = {
        name: _mixed((red, green, blue), colour, shares[light])
        if depth == ColorDepth.TRUE_COLOR
        else _OF_256[name][light]
        for name, (colour, *shares) in _MIXES.items()
    }
    styles = {name: f"bg:{tint}" for name, tint in tints.items()}
    styles["cursor-line"] = f"nounderline {styles['band'] if background else ''}"  # the input box
    styles |= {name: colours[light] for name, colours in _CODE.items()} | (_ON_LIGHT if light else {})
    if background is None:  # it may be a light one after all, so the text on a dark tint needs colours of its own
        styles["band"] = ""
        for side in ("added", "removed"):
            styles[side] += " #eeeeee"
            styles |= {f"{side} {name}": colour for name, colour in _ON_DARK.items()}
    return Style.from_dict(_INPUT | styles)
