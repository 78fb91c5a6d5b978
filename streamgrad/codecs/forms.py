"""Names the form of a file or a message that we do not read, and says what to do about it."""

import codecs
import json
import re
from contextlib import suppress

_TO_PARQUET = "convert it to Parquet or CSV"
_UNPACK = "unpack it, or use gzip or zstd"
_BINARY_FILES = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "a workbook or a zip archive; save it as CSV, or unzip it",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook; save it as CSV",
    (b"\xfd7zXZ", b"BZh91AY"): f"compressed with xz or bzip2; {_UNPACK}",
    (b"\x04\x22\x4d\x18",): f"compressed with lz4; {_UNPACK}",
    (b"\xff\x06\0\0sNaPpY",): f"compressed with snappy; {_UNPACK}",
    (b"7z\xbc\xaf", b"Rar!\x1a"): "a 7z or rar archive; unpack it",
    (b"ARROW1\0", b"FEA1\0", b"\xff\xff\xff\xff"): f"an Arrow or Feather file; {_TO_PARQUET}",
    (b"SQLite format 3\0",): "an SQLite database; export a table as CSV",
    (b"\x89HDF",): f"an HDF5 file; {_TO_PARQUET}",
    (b"\x93NUMPY",): f"a NumPy array; {_TO_PARQUET}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"a Python pickle; {_TO_PARQUET}",
    (b"%PDF-",): "a PDF document; export the table as CSV",
    (b"streamgrad\0\0",): "a model file; the model comes first, and then the data",
    (b"version https://git-lfs",): "a Git LFS pointer; fetch the file with `git lfs pull`",
}
_NUMBER = rb"[-+]?[\d.]+(?:e[-+]?\d+)?"
_WABBIT_LINE = (
    rb"(?:%b ){0,3}(?:(?<= )[^\s|,;]+)?\|[^\s|,;]* +[^\s|][^|\n]*(?: \|[^|\n]+)*" % _NUMBER
)
_TO_TABLE = "convert it to CSV or JSON Lines"
_TEXTS = {
    rb"ORC[\0-\x09\x0b\x0c\x0e-\x1f\x80-\xff]": f"an ORC file; {_TO_PARQUET}",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive; unpack it",
    rb"(?:#.*\n)*%b(?:,\d+)*(?:[ \t]+(?:qid|\d+):%b)+[ \t]*(?:#.*)?(?:\r?\n|\Z)"
    % (_NUMBER, _NUMBER): (f"libsvm text; {_TO_TABLE}"),
    rb"(?:#.*\n)*%b(?: \d+:\d+:%b)+ ?\r?\n" % (_NUMBER, _NUMBER): f"libffm text; {_TO_TABLE}",
    rb"(?:%b(?:\n|\Z)){2}" % _WABBIT_LINE: f"Vowpal Wabbit text; {_TO_TABLE}",
    rb"__label__\S": f"fastText text; {_TO_TABLE}",
    rb"(?:\s*%.*\n)*\s*@relation\s": f"an ARFF file; {_TO_TABLE}",
    rb"\s*<(?:\?xml|!doctype|html|\w+[^<>\n,;\t]*>\s*<)": f"XML or HTML; {_TO_TABLE}",
    rb"(?:\s*--.*\n)*\s*(?:create table|insert into|/\*!\d+) ": "an SQL dump; export CSV",
    rb"""\s*\[?\{'[^']*': """: "Python's own print of dicts; write JSON with json.dumps",
    rb'\s*\[?\s*"\{(?:\\[nt]|\s)*\\"': "double-encoded JSON, in a string; encode it once",
}
_MESSAGES = {
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed by its producer; leave that to Kafka",
    rb"Obj\x01": "a whole Avro container; publish each event by itself, as bare Avro",
    rb"(?:[\x81-\x8f]|\xde..)[\xa1-\xbf\xd9]": "MessagePack; publish JSON or Avro",
    rb"\s*\[\s*\{": "an array of events; publish each one as a message of its own",
    rb'"?eyJ[\w+/=-]+"?\Z': "JSON in base64; publish the JSON itself",
    rb"[^{\0-\x08\n]*[,;\t][^{\0-\x08]*\Z": "delimited text, such as CSV; publish JSON or Avro",
}
_PREVIEW_CHARACTERS = 200


def other_file_form(head: bytes) -> str | None:
    """
    >>> other_file_form(b"1 3:0.5 7:1\\n"), other_file_form(b"y,at\\n1,12:30\\n")
    ('libsvm text; convert it to CSV or JSON Lines', None)
    """
    by_start = (form for starts, form in _BINARY_FILES.items() if head.startswith(starts))
    return next(by_start, None) or _first_match(_TEXTS, head)


def other_message_form(payload: bytes) -> str | None:
    """Of a message that is not one JSON object."""
    head = payload[:4096]
    with suppress(ValueError, RecursionError):
        text = payload.decode().strip()
        value, end = json.JSONDecoder().raw_decode(text)
        if isinstance(value, dict) and text[end:].lstrip(", \t\r\n").startswith("{"):
            return "several JSON lines; publish each one as a message of its own"
    return other_file_form(head) or _first_match(_MESSAGES, head)


def preview(payload: bytes) -> str:
    """The start of a message, as text that cannot drive a terminal."""
    text = payload[: 4 * _PREVIEW_CHARACTERS].decode(errors="backslashreplace")
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_PREVIEW_CHARACTERS])
    return shown + "..." * (len(text) > _PREVIEW_CHARACTERS)


def _first_match(forms: dict[bytes, str], head: bytes) -> str | None:
    return next((form for start, form in forms.items() if re.match(start, head, re.I)), None)
