"""The network's steps: RMSProp on the dense layers, and AdaGrad on each embedding."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamgrad.events.text import mix
from streamgrad.jit import Array, inlined, kernel, prefetch, shift_right, signed, unsigned
from streamgrad.jit.simd import VECTOR_FLOATS, load_eight, load_vector, over_root, save, total_of
from streamgrad.learners.blocks import LEAST_GAIN, WorkingBlock, note_touch
from streamgrad.learners.losses.link import (
    Link,
    has_bounded_slope,
    online_derivatives,
    predict_in_place,
    target_of,
)
from streamgrad.learners.network.inputs import (
    add_feature,
    add_products,
    clear_input,
    embedding_row,
    is_embedded,
    pass_back_products,
    prefetch_embedding,
)
from streamgrad.learners.network.layers import BATCH, Gradients, backward, first_total, forward
from streamgrad.learners.network.memory import NEXT, Memory, event_at, places_of
from streamgrad.learners.network.shape import (
    AVERAGE,
    DENSE_SQUARES,
    MAX_VECTOR_SQUARES,
    STAMP,
    TILE,
    USES,
    VECTOR,
    VECTOR_SQUARES,
    WEIGHTS,
    WIDTH,
    Matrix,
    Shape,
)

f32 = np.float32


_DENSE_RATE, _DENSE_DECAY = 0.003, 0.04
_EMBEDDING_RATE, _EMBEDDING_DECAY, _EMBEDDING_GAIN = map(f32, (0.07, 0.005, 0.2))


_SEED_SIZE, _SEEDING_GAIN = 0.1, 3.0  # such a gain is averaged, where two workers seed a row


USE = np.dtype([("row", "u4"), ("place", "u4"), ("weight", "f4")])


class Round(NamedTuple):
    steps_before: float
    stamp: float  # tells it from the rounds before
    error_limit: float
    averaged_steps: float


class Workshop(NamedTuple):
    shape: Shape
    embeddings: WorkingBlock
    dense: WorkingBlock
    activations: Array
    gradients: Gradients
    predictions: Array  # of one row
    uses: Array  # of embeddings, by one batch
    changed: Array  # the embeddings that one call has changed


@inlined
def _draw(seed: int, place: int) -> float:
    return shift_right((seed + place) * -0x61C8864680B583EB, 40) * 2.0**-24  # type: ignore[no-any-return]


@inlined
def _seed_of(step: float, row: int) -> int:
    return mix(int(step) * BATCH + row)


@inlined
def _seed(floats: Array, row: int, start: int) -> None:
    """A product of two embeddings could not leave zero. Every worker seeds a row alike."""
    for column in range(WIDTH):
        floats[start + column] = _SEED_SIZE * (2 * _draw(mix(row * WIDTH + column), 0) - 1)


@kernel
def count_uses(work: Workshop, memory: Memory, first: int, stamp: float) -> None:
    """Of the embeddings, by the events from `first` on."""
    shape, block = work.shape, work.embeddings
    for number in range(first, memory.cursors[NEXT]):
        for place in places_of(event_at(memory, number)):
            feature, ahead = memory.features[place], memory.features[place + unsigned(48)]["index"]
            prefetch(block.floats, embedding_row(shape, signed(ahead)) * block.stride)
            if is_embedded(shape, feature["group"], feature["index"]):
                row = embedding_row(shape, signed(feature["index"]))
                uses = unsigned(row * block.stride + USES)
                _touch(work, row, LEAST_GAIN if block.floats[uses] else _SEEDING_GAIN, stamp)
                if not block.floats[uses]:
                    _seed(block.floats, row, row * block.stride + VECTOR)
                block.floats[uses] = min(block.floats[uses] + f32(1), f32(1e6))


@inlined
def _touch(work: Workshop, row: int, gain: float, stamp: float) -> None:
    """`changed` starts with its own length."""
    block, start, count = work.embeddings, unsigned(row * work.embeddings.stride), work.changed[0]
    work.changed[count + np.uint32(1)] = row
    work.changed[0] = count + np.uint32(block.floats[start + unsigned(STAMP)] != f32(stamp))
    block.floats[start + unsigned(STAMP)] = stamp
    block.touches[0] = note_touch(block, block.touches[0], row, block.floats[start])
    block.floats[start] += f32(gain)


@inlined
def _fill_inputs(work: Workshop, memory: Memory, chosen: Array, step: float) -> int:
    """Give the count of `uses`."""
    count = 0
    shape, embeddings = work.shape, Matrix(work.embeddings.floats, work.embeddings.stride, 0)
    for number in chosen:
        places = places_of(event_at(memory, number))
        for place in range(signed(places.start), signed(places.stop), 4):
            prefetch(memory.features, place)
    for row in range(BATCH):
        for at in places_of(event_at(memory, chosen[min(row + 1, BATCH - 1)])):
            prefetch_embedding(shape, embeddings, signed(memory.features[at]["index"]))
        start, seed = row * shape.activations, _seed_of(step, row)
        clear_input(shape, work.activations, start)
        for place, at in enumerate(places_of(event_at(memory, chosen[row]))):
            stored = memory.features[at]
            found = (
                signed(stored["index"]),
                signed(stored["group"]),
                stored["value"],
                stored["part"],
            )
            use = work.uses[unsigned(count)]
            use["row"], use["place"], use["weight"] = add_feature(
                shape, embeddings, work.activations, start, found, _draw(seed, place)
            )
            count += use["weight"] != 0
        add_products(shape, work.activations, start)
    return count


@inlined
def _set_slopes(work: Workshop, turn: Round, link: Link, event: Any, start: int) -> None:
    for output in range(len(link.priors)):
        work.predictions[output] = work.activations[start + output]
    predict_in_place(link, work.predictions, event["offset"])
    for output in range(len(link.priors)):
        target = target_of(link, event["label"], output)
        slope = online_derivatives(link, work.predictions[output], target)[0]
        limit = math.inf if has_bounded_slope(link) else turn.error_limit
        work.gradients.by_row[start + output] = event["weight"] * min(max(slope, -limit), limit)


@inlined
def _step_dense(work: Workshop, turn: Round, step: float, outputs: int) -> None:
    floats, last = work.dense.floats, work.shape.layers[len(work.shape.layers) - 1]
    of_square, of_average, kept = (
        max(1 / step, 0.005),
        1 / (turn.averaged_steps + 1),
        1 - _DENSE_RATE * _DENSE_DECAY,
    )
    for row in range(last["first"] - (-outputs // TILE) * last["inputs"]):
        for column in range(0, TILE, VECTOR_FLOATS):
            at, slope = (
                row * work.dense.stride + column,
                load_vector(work.gradients.weights, row * TILE + column),
            )
            squares, average = (
                load_vector(floats, at + DENSE_SQUARES),
                load_vector(floats, at + AVERAGE),
            )
            # The small terms keep unused weights from becoming denormal, which is slow.
            squares = squares + (slope * slope + 1e-12 - squares) * of_square
            move = over_root(slope * _DENSE_RATE, squares + 1e-5)
            weights = load_vector(floats, at + WEIGHTS) * kept + 1e-20 - move
            save(floats, at + WEIGHTS, weights)
            save(floats, at + AVERAGE, average + (weights - average) * of_average)
            save(floats, at + DENSE_SQUARES, squares)


@inlined
def _step_embeddings(work: Workshop, uses: Array, stamp: float) -> None:
    floats, slopes = work.embeddings.floats, work.gradients.by_row
    for row in range(BATCH):
        pass_back_products(work.shape, work.activations, slopes, row * work.shape.activations)
    for use in uses:
        at, size = signed(use["row"]) * work.embeddings.stride, abs(use["weight"])
        slope = load_eight(slopes, use["place"]) * use["weight"]
        squares = floats[unsigned(at + VECTOR_SQUARES)] + total_of(slope * slope) * f32(1 / WIDTH)
        floats[unsigned(at + VECTOR_SQUARES)] = min(squares, f32(MAX_VECTOR_SQUARES))
        rate = _EMBEDDING_RATE / np.sqrt(squares + f32(0.01))
        kept = f32(1) - _EMBEDDING_DECAY * rate * size
        save(floats, at + VECTOR, load_eight(floats, at + VECTOR) * kept + 1e-20 - slope * rate)
        _touch(work, signed(use["row"]), _EMBEDDING_GAIN * rate * size + f32(LEAST_GAIN), stamp)


@kernel
def take_steps(work: Workshop, turn: Round, link: Link, memory: Memory, order: Array) -> None:
    """One for each batch of the events in `order`."""
    shape, dense, outputs = work.shape, work.dense, len(link.priors)
    weights = Matrix(dense.floats, dense.stride, signed(WEIGHTS))
    for first in range(0, len(order), BATCH):
        chosen, step = order[first : first + BATCH], turn.steps_before + first // BATCH + 1
        uses = _fill_inputs(work, memory, chosen, step)
        forward(shape, weights, work.activations, len(chosen), outputs)
        for row in range(BATCH):
            _set_slopes(
                work,
                turn,
                link,
                event_at(memory, chosen[row]),
                row * shape.activations + first_total(shape),
            )
        backward(shape, weights, work.activations, work.gradients, outputs)
        _step_dense(work, turn, step, outputs)
        _step_embeddings(work, work.uses[:uses], turn.stamp)
    for row in range(len(dense.touched) - 1):
        dense.touches[0] = note_touch(
            dense, dense.touches[0], row, dense.floats[row * dense.stride]
        )
        dense.floats[row * dense.stride] += len(order) / BATCH
