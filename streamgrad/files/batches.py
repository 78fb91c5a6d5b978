"""The two shapes in which events arrive: encoded one by one, or as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from streamgrad.codecs.wire import Wire
from streamgrad.config.label import Framing

if TYPE_CHECKING:
    import pyarrow as pa

    from streamgrad.files.csv.text_table import TextTable

Table: TypeAlias = "pa.RecordBatch | TextTable"


@dataclass(frozen=True)
class Encoded:
    """Events as bytes. None is a tombstone."""

    payloads: Sequence[bytes | None]
    format: Literal["avro", "json"]
    framing: Framing | None = None
    schemas: Mapping[bytes, Any] = field(default_factory=dict)

    @property
    def wire(self) -> Wire:
        return Wire(self.format, self.framing, self.schemas)

    def __len__(self) -> int:
        return len(self.payloads)


@dataclass(frozen=True)
class FileBatch:
    """Consecutive events of one file."""

    events: Table | Encoded
    path: str
    first_row: int  # how many events of this file came before
    fraction_read: float | None = None  # of all the files, where their size is known

    def place(self, row: int) -> str:
        return f"{self.path}, row {self.first_row + row + 1:,}"
