"""The model file: a snapshot behind a magic word, a format version and a checksum."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from streamgrad.errors import ModelError
from streamgrad.files.output import replacing
from streamgrad.model.encoding import FORMAT_VERSION, decode, encode
from streamgrad.model.records import Snapshot
from streamgrad.model.state import ModelState

_MAGIC = b"streamgrad\0\0"
_HEADER = struct.Struct("<12sI8s")


def save_state(state: ModelState, path: str | Path) -> None:
    with replacing(path) as file:
        write_state(state, file)


def write_state(state: ModelState, file: BinaryIO) -> None:
    parts = encode(state.snapshot())
    checksum = xxh3_64()
    for part in parts:
        checksum.update(part)
    file.writelines([_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum.digest()), *parts])


def load_state(path: str | Path) -> ModelState:
    try:
        with open(path, "rb") as file:
            return read_state(file, str(path))
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from None


def read_state(file: BinaryIO, path: str) -> ModelState:
    magic, version, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if magic != _MAGIC:
        raise ModelError(f"{path} is not a model file; `train` and `export` write those")
    body = np.empty(max(file.seek(0, 2) - _HEADER.size, 0), np.uint8)
    file.seek(_HEADER.size)
    file.readinto(body)  # type: ignore[attr-defined]
    if xxh3_64_digest(body.data) != checksum:
        raise ModelError(f"{path} is cut short or corrupted; export or train it again")
    if not 1 <= version <= FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}: it is corrupted, or upgrade streamgrad"
        )
    return ModelState.from_snapshot(decode(Snapshot, body, version))
