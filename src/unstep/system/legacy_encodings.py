"""Guesses the encoding of text that is not Unicode and does not name its own."""

import re
from contextlib import suppress

import chardet

_WESTERN = "cp1252"
_LATIN = [_WESTERN, "cp1250", "iso8859-2", "cp1254", "cp1257", "mac-roman"]
_OTHER_ALPHABETS = ["cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"]
_EAST_ASIAN = ["cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"]
# The detector names supersets, which can hold characters that the file's other readers would not understand.
_NARROWER = {"euc_jis_2004": "euc_jp", "gb18030": "gbk", "big5hkscs": "cp950"}
_SAMPLED = 16384
_FEW = 4
_LONE_WESTERN = re.compile(
    rb"(?:[\0-\x7f]|[\x80\x85\x91-\x97\x99\xa0\xa7\xa9\xab\xae\xb0\xbb\xbf-\xff](?![\x80-\xff]))*+"
)


def guess_legacy_encoding(data: bytes) -> str:
    sample = _sample(data)
    if sum(byte > 127 for byte in sample) <= _FEW and _LONE_WESTERN.fullmatch(sample):
        return _WESTERN  # a few lone accents say too little to overrule the commonest encoding
    has_foreign_words = re.search(rb"(?<![A-Za-z])[\x80-\xff]{3}", sample)
    candidates = _LATIN + _EAST_ASIAN + (_OTHER_ALPHABETS if has_foreign_words else [])
    name = chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"] or _WESTERN
    with suppress(KeyError, UnicodeDecodeError):
        data.decode(_NARROWER[name])
        return _NARROWER[name]
    return name


def _sample(data: bytes) -> bytes:
    """The stretches around bytes that are not ASCII. The rest of a source file would drown their evidence."""
    sample = b""
    for stretch in re.finditer(rb"[\x80-\xff][^\r\n]{0,400}", data):
        lead = re.split(rb"[^A-Za-z ']", data[max(0, stretch.start() - 30) : stretch.start()])[-1]
        sample += lead + stretch[0] + b"\n"
        if len(sample) > _SAMPLED:
            break
    return sample
