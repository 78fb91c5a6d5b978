"""Tells files of Kafka messages by their first bytes, without loading their readers."""

import re

CHECKSUM_KEY = "streamgrad.checksum"
ABOUT_KEY = "streamgrad.recording"

_KCAT = re.compile(
    rb'\s*\{\s*"topic":\s*"[^"]*",\s*"partition":\s*\d+,\s*"offset":\s*\d+,\s*"(?:tstype|key)":'
)
_KCAT_KEYS = (b'"tstype":', b'"partition":', b'"offset":', b'"payload":')


def is_recording(head: bytes) -> bool:
    """Either of two marks will do, so that damage to one is still refused by name."""
    has_about = head.startswith(b"Obj") and ABOUT_KEY.encode() in head[:100]
    return has_about or head[6:].startswith(CHECKSUM_KEY.encode())


def is_kcat_dump(head: bytes) -> bool:
    line = head.lstrip().partition(b"\n")[0]
    is_reordered = line.startswith(b"{") and all(key in line for key in _KCAT_KEYS)
    return is_reordered or bool(_KCAT.match(head))
