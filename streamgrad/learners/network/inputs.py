"""How a row's features become the network's input.

A rare value's embedding would be learned by heart, so steps leave it out more often than not, and
predictions count it for as much as steps keep it. The linear model speaks for such values.
"""

import numpy as np

from streamgrad.jit import Array, inlined, prefetch, signed, unsigned
from streamgrad.jit.simd import (
    VECTOR_FLOATS,
    eight_zeros,
    load_eight,
    multiply_add,
    save,
    zero_vector,
)
from streamgrad.learners.network.shape import USES, VECTOR, WIDTH, Matrix, Shape

f32 = np.float32
_MOST_KEPT = 0.85
_HALF_KEPT_AT = 40.0  # uses
_LARGEST = 16.0


@inlined
def embedding_row(shape: Shape, index: int) -> int:
    hashed = shape.first_hashed + ((index - shape.first_hashed) & (shape.hashed_rows - 1))
    return index + (index >= shape.first_hashed) * (hashed - index)


@inlined
def is_embedded(shape: Shape, group: int, index: int) -> bool:
    entrance = shape.entrances[group]
    is_plain_number = (entrance["is_number"] != 0) & (index < shape.first_hashed)
    return (entrance["field"] >= 0) & (not is_plain_number)  # type: ignore[no-any-return]


@inlined
def kept_share(shape: Shape, embeddings: Matrix, row: int) -> float:
    uses = embeddings.floats[unsigned(row * embeddings.stride + USES)]
    share = f32(_MOST_KEPT) * uses / (uses + f32(_HALF_KEPT_AT))
    return share if row >= shape.first_hashed else f32(1)  # type: ignore[return-value]


@inlined
def bounded(value: float) -> float:
    return min(max(f32(value), f32(-_LARGEST)), f32(_LARGEST))  # type: ignore[return-value]


@inlined
def embedding_weight(
    shape: Shape, embeddings: Matrix, row: int, group: int, value: float, draw: float
) -> float:
    """How much of it is in the input. For a step, `draw` is random from 0 to 1; else below 0."""
    share = kept_share(shape, embeddings, row)
    return (  # type: ignore[no-any-return]
        bounded(value)
        * shape.entrances[group]["scale"]
        * (share if draw < 0 else f32(draw < share))
    )


@inlined
def clear_input(shape: Shape, activations: Array, start: int) -> None:
    for at in range(start, start + shape.layers[0]["inputs"], VECTOR_FLOATS):
        save(activations, at, zero_vector())


@inlined
def add_feature(
    shape: Shape,
    embeddings: Matrix,
    activations: Array,
    start: int,
    feature: tuple[int, int, float, float],
    draw: float,
) -> tuple[int, int, float]:
    """`feature` is its index, group and value, and what it adds to the linear model's total.

    Gives its embedding's row, the place of that in the activations, and its weight there.
    """
    index, group, value, part = feature
    entrance, has_embedding = shape.entrances[group], is_embedded(shape, group, index)
    if entrance["single"] >= 0:
        is_itself = entrance["is_number"] and not has_embedding
        place = unsigned(start + (shape.fields + 1) * WIDTH + entrance["single"])
        activations[place] += bounded(value if is_itself else part)
    row, at, weight = 0, 0, bounded(0.0)
    if has_embedding:
        row, at = embedding_row(shape, index), start + signed(entrance["field"]) * WIDTH
        weight = embedding_weight(shape, embeddings, row, group, value, draw)
        vector = load_eight(embeddings.floats, row * embeddings.stride + VECTOR)
        save(activations, at, multiply_add(weight, vector, load_eight(activations, at)))
    return row, at, weight


@inlined
def prefetch_embedding(shape: Shape, embeddings: Matrix, index: int) -> None:
    prefetch(embeddings.floats, embedding_row(shape, index) * embeddings.stride + VECTOR)


@inlined
def _product_scale(shape: Shape) -> float:
    return 1 / max(shape.fields - 1, 1)


@inlined
def add_products(shape: Shape, activations: Array, start: int) -> None:
    """Of all pairs of fields' embeddings, as in a factorisation machine."""
    total = products = eight_zeros()
    for at in range(start, start + shape.fields * WIDTH, WIDTH):
        vector = load_eight(activations, at)
        total, products = total + vector, multiply_add(total, vector, products)
    save(activations, start + shape.fields * WIDTH, products * _product_scale(shape))


@inlined
def pass_back_products(shape: Shape, activations: Array, gradients: Array, start: int) -> None:
    """Add what each field's gradient gets by way of the products."""
    stop, total = start + shape.fields * WIDTH, eight_zeros()
    for at in range(start, stop, WIDTH):
        total = total + load_eight(activations, at)
    slope = load_eight(gradients, stop) * _product_scale(shape)
    for at in range(start, stop, WIDTH):
        others = total - load_eight(activations, at)
        save(gradients, at, multiply_add(slope, others, load_eight(gradients, at)))
