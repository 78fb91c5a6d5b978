"""The network as it was a delay ago, which is what a server would answer with."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamgrad.jit import Array, kernel, prefetch
from streamgrad.jit.simd import VECTOR_FLOATS, load_vector, save
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.linear.history import warn_of_long_delay
from streamgrad.learners.network.predictor import Mix, Network
from streamgrad.learners.network.shape import AVERAGE, TILE, Matrix, Shape, aligned_zeros

_MOST_BYTES = 200 << 20


class _Change(NamedTuple):
    clock: float
    rows: Array
    embeddings: Array
    weights: Array
    mix: Mix

    @property
    def size_bytes(self) -> int:
        return self.rows.nbytes + self.embeddings.nbytes + self.weights.nbytes


class Past:
    """Each change waits until the delay has passed."""

    def __init__(self, shape: Shape, embeddings: WorkingBlock, dense: WorkingBlock) -> None:
        self._present = embeddings.rows, dense.rows[:, AVERAGE : AVERAGE + TILE]
        self._embeddings = aligned_zeros(len(embeddings.floats)).reshape(-1, embeddings.stride)
        self._weights = aligned_zeros(shape.dense_rows * TILE)
        self.network = Network(
            shape,
            Matrix(self._embeddings.reshape(-1), embeddings.stride),
            Matrix(self._weights, TILE),
        )
        self._waiting: deque[_Change] = deque()
        self._size_bytes = 0

    def note(self, clock: float, rows: Array, mix: Mix) -> None:
        """These embeddings have changed, and the dense layers."""
        embeddings, weights = self._present
        self._waiting.append(
            _Change(clock, rows, embeddings.take(rows, axis=0), weights.flatten(), mix)
        )
        self._size_bytes += self._waiting[-1].size_bytes
        while self._size_bytes > _MOST_BYTES:
            warn_of_long_delay()
            self._pass_one()

    def stretches(self, clocks: Array, delays: Array) -> Iterator[tuple[int, int]]:
        """Ranges of rows, with `network` as it is for each."""
        start = 0
        while self._waiting:
            has_passed = np.abs(clocks[start:] - self._waiting[0].clock) > delays[start:]
            if not has_passed.any():
                break
            if count := int(has_passed.argmax()):
                yield start, (start := start + count)
            self._pass_one()
        yield start, len(clocks)

    def pass_all(self) -> None:
        while self._waiting:
            self._pass_one()

    def _pass_one(self) -> None:
        change = self._waiting.popleft()
        _put_rows(change.rows, change.embeddings, self._embeddings)
        self._weights[:] = change.weights
        self.network, self._size_bytes = (
            self.network._replace(mix=change.mix),
            self._size_bytes - change.size_bytes,
        )


@kernel
def _put_rows(rows: Array, values: Array, table: Array) -> None:
    for at in range(len(rows)):
        prefetch(table, rows[min(at + 16, len(rows) - 1)] * VECTOR_FLOATS)
        save(table, rows[at] * VECTOR_FLOATS, load_vector(values, at * VECTOR_FLOATS))
