"""Writing a file so that a crash never damages the one that was there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streamgrad.errors import DataError


@contextmanager
def replacing(path: str | Path, made_from: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk.

    It has the permissions of the file that was there, or else of the one that it is `made_from`,
    since either may hold a password.
    """
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with _create(Path(path), path) as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        with _create(draft, path) as file:
            with suppress(OSError):  # there is no such file yet, or its disk knows no modes
                shutil.copymode(target if target.exists() else made_from or target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _create(path: Path, named: str | Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise DataError(f"cannot write {named}: {error.strerror}") from None
