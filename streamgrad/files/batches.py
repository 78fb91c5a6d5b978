"""The two shapes in which events arrive: encoded one by one, or as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from streamgrad.codecs.wire import Encoded
from streamgrad.events.stream import place_of

if TYPE_CHECKING:
    import pyarrow as pa

    from streamgrad.files.csv.text_table import TextTable

Table: TypeAlias = "pa.RecordBatch | TextTable"


@dataclass(frozen=True)
class FileBatch:
    """Consecutive events of one file."""

    events: Table | Encoded
    path: str
    first_row: int  # how many events of this file came before
    fraction_read: float | None = None  # of all the files, where their size is known

    def place(self, row: int) -> str:
        return place_of(self.path, self.first_row + row)
