"""The files that paths, globs and folders name, and the columns in folders' names."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from streamgrad.errors import DataError, near_match
from streamgrad.files.opening import STDIN

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(r"[._].*|(?:readme|license)(?:\..*)?|.*\.(?:md|crc|avsc|toml)", re.I)
# These tables keep the files of rows that have been deleted or rewritten.
_TABLE_LOGS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def expand_paths(paths: Sequence[str]) -> list[str]:
    """Expand globs and folders, and check every path now rather than hours into a run."""
    if not paths:
        raise DataError("no data file is named; give a path, a glob, or - for standard input")
    found = []
    for path in map(os.fspath, paths):
        if path == STDIN:
            matches = [path]
        elif os.path.exists(path):
            matches = _files_in(path) if os.path.isdir(path) else [path]
        elif glob.escape(path) != path:
            matches = _matching(path)
        else:
            folder, name = os.path.split(path)
            beside = glob.glob("*", root_dir=folder or None)
            raise DataError(f"{path}: no such file{near_match(name, beside)}")
        if not matches:
            cause = f"the folder {path} has no data" if os.path.isdir(path) else None
            raise DataError(cause or f"no file matches {path}")
        found += matches
    return found


def _matching(pattern: str) -> list[str]:
    matches = sorted(glob.glob(pattern, recursive=True))
    matches = [path for path in matches if not re.fullmatch("_[A-Za-z_]+", os.path.basename(path))]
    files = list(filter(os.path.isfile, matches))
    return files or list(dict.fromkeys(file for path in matches for file in _files_in(path)))


def _files_in(top: str) -> list[str]:
    """In order of their names, with part-2 before part-10."""
    for pattern, kind in _TABLE_LOGS.items():
        if glob.glob(pattern, root_dir=top):
            raise DataError(
                f"{top} is a table of {kind}, whose files may hold deleted rows; "
                "write its rows to plain Parquet first"
            )

    def fail(error: OSError) -> None:
        raise DataError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith((".", "_"))]
        found += [os.path.join(folder, name) for name in names if not _NOT_DATA.fullmatch(name)]
    return sorted(filter(os.path.getsize, found), key=_by_numbers)


def _by_numbers(path: str) -> list[str]:
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def partition_values(path: str, below: str = "") -> dict[str, str]:
    """The columns that Hive, Spark and pandas put in the names of a file's folders.

    >>> partition_values("runs/lr=1/sales/day=2024-01-31/city=S%C3%A3o%20Paulo/0.csv", "runs/lr=1")
    {'day': '2024-01-31', 'city': 'São Paulo'}
    """
    folders = Path(path).parent.parts[len(Path(below).parts) :]
    pairs = (folder.split("=", 1) for folder in folders if re.match("[^=]+=", folder))
    return {unquote(name): "" if value == _NO_VALUE else unquote(value) for name, value in pairs}


def shared_folder(paths: Sequence[str]) -> str:
    """The folder that all these paths and globs spell out."""
    fixed = (re.split(r"[*?[]", path)[0] for path in map(os.fspath, paths))
    folders = [Path(path if os.path.isdir(path) else os.path.dirname(path)).parts for path in fixed]
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    return str(Path(*(names[0] for names in shared)))
