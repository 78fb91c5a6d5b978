"""The two shapes in which events arrive: encoded one by one, or as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Encoded:
    """Events as bytes: a JSON object each, or bare Avro written with `schema`."""

    payloads: Sequence[bytes]
    format: Literal["avro", "json"]
    schema: Any = None

    def __len__(self) -> int:
        return len(self.payloads)


@dataclass(frozen=True)
class FileBatch:
    """Consecutive events of one file."""

    events: pa.RecordBatch | Encoded
    path: str
    first_row: int  # how many events of this file came before
    fraction_read: float | None = None  # of all the files, where their size is known

    def place(self, row: int) -> str:
        return f"{self.path}, row {self.first_row + row + 1:,}"
