"""Reads a pipe of text without waiting for lines that have not been written yet."""

import os
import select
from typing import BinaryIO

_BINARY_STARTS = (b"Obj\x01", b"PAR1", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")
_FIRST_PATIENCE_S = 0.25  # the first lines say how all are written, so they should be many
_PATIENCE_S = 0.002


class LivePipe:
    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self._start, self._has_paused = b"", False

    def read(self, size: int, has_line: bool = False) -> bytes:
        """Less than `size` at the end, or once a whole line is in hand and no more is coming."""
        parts = []
        while size and not (has_line and self._is_quiet()):
            if not (part := os.read(self._descriptor, size)):
                break
            parts.append(part)
            self._start += part[: 4 - len(self._start)]
            size, has_line = size - len(part), part.endswith(b"\n")
        return b"".join(parts)

    def _is_quiet(self) -> bool:
        if self._start.startswith(_BINARY_STARTS):
            return False
        patience_s = _PATIENCE_S if self._has_paused else _FIRST_PATIENCE_S
        is_quiet = not select.select([self._descriptor], [], [], patience_s)[0]
        self._has_paused |= is_quiet
        return is_quiet
