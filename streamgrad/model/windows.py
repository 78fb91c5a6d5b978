"""The windows' table as a block of the model."""

from collections.abc import Sequence

import numpy as np

from streamgrad.features.computed.merge import merged_rows
from streamgrad.features.computed.table import ROW, table_rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import Block, Column

WINDOW_BLOCK = "windows"
_COLUMNS = (Column("epoch"), Column("key", 2), Column("time", 2), Column("sums", 16))


def window_blocks(spec: Spec) -> tuple[Block, ...]:
    return (Block(WINDOW_BLOCK, table_rows(spec), _COLUMNS),) if spec.windows else ()


def merged_windows(block: Block, table: Array, lanes: Array, changes: Sequence[Array]) -> Array:
    """The entries that follow from these partials' changes."""
    parts = [
        (rows["index"].copy(), _as_rows(rows["before"]), _as_rows(rows["values"]))
        for rows in changes
    ]
    indices, merged = merged_rows(table, lanes, parts)
    entries = np.empty(len(indices), block.types.entry)
    entries["index"], entries["gain"] = indices, 1
    entries["values"] = merged.view(block.types.slot)["values"]
    return entries


def _as_rows(columns: Array) -> Array:
    rows = np.empty((len(columns), 1 + columns.shape[1]), np.float32)
    rows[:, 1:] = columns
    return rows.reshape(-1).view(ROW)
