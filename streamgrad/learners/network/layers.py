"""The dense layers, forwards and backwards, for up to a batch of rows at a time.

Activations are a flat array with `Shape.activations` floats a row: each layer's inputs, then the
totals. The last input of every layer is 1, and its weights are the layer's biases.
"""

from typing import Any, NamedTuple, Self

from streamgrad.jit import Array, inlined, signed, subroutine, unsigned
from streamgrad.jit.simd import (
    if_positive,
    load_eight,
    load_vector,
    most,
    multiply_add,
    save,
    total_of,
    transpose_eight,
    zero_vector,
)
from streamgrad.learners.network.shape import TILE, WIDTH, Matrix, Shape, aligned_zeros

BATCH = TILE  # rows a step
ROWS_AT_ONCE = 4
_HALF = TILE // 2


class Gradients(NamedTuple):
    """Of a batch's cost."""

    by_row: Array  # in the activations, laid out as those are
    by_unit: Array  # the same, with a row for each activation
    weights: Array  # a row for each of the dense block's

    @classmethod
    def for_shape(cls, shape: Shape) -> Self:
        sizes = BATCH * shape.activations, BATCH * shape.activations, shape.dense_rows * TILE
        return cls(*map(aligned_zeros, sizes))


@inlined
def _add_times(factor: float, tile: tuple[Any, Any], sums: tuple[Any, Any]) -> tuple[Any, Any]:
    return multiply_add(factor, tile[0], sums[0]), multiply_add(factor, tile[1], sums[1])


@inlined
def _load_tile(table: Matrix, row: int) -> tuple[Any, Any]:
    at = table.start + row * table.stride
    return load_vector(table.floats, at), load_vector(table.floats, at + _HALF)


@inlined
def _save_tile(table: Matrix, row: int, tile: tuple[Any, Any]) -> None:
    at = table.start + row * table.stride
    save(table.floats, at, tile[0])
    save(table.floats, at + _HALF, tile[1])


@subroutine
def _multiply(
    left: Matrix, step: int, right: Matrix, rows: int, depth: int, product: Matrix, adds: bool
) -> None:
    """`right` and `product` are a tile wide. The columns of `left` lie `step` apart."""
    floats, stride = left.floats, left.stride
    for row in range(0, rows, ROWS_AT_ONCE):
        a = b = c = d = (zero_vector(), zero_vector())
        if adds:
            a, b = _load_tile(product, row), _load_tile(product, row + 1)
            c, d = _load_tile(product, row + 2), _load_tile(product, row + 3)
        for inner in range(depth):
            tile, at = _load_tile(right, inner), left.start + row * stride + inner * step
            a = _add_times(floats[unsigned(at)], tile, a)
            b = _add_times(floats[unsigned(at + stride)], tile, b)
            c = _add_times(floats[unsigned(at + 2 * stride)], tile, c)
            d = _add_times(floats[unsigned(at + 3 * stride)], tile, d)
        _save_tile(product, row, a)
        _save_tile(product, row + 1, b)
        _save_tile(product, row + 2, c)
        _save_tile(product, row + 3, d)


@inlined
def _tile_of(weights: Matrix, layer: Any, unit: int) -> Matrix:
    first = layer["first"] + unit // TILE * layer["inputs"]
    return Matrix(weights.floats, weights.stride, weights.start + first * weights.stride)


@inlined
def _units_in_use(shape: Shape, number: int, outputs: int) -> int:
    return outputs if number == len(shape.layers) - 1 else shape.layers[number]["units"]


@inlined
def first_total(shape: Shape) -> int:
    """Its place among a row's activations."""
    last = shape.layers[len(shape.layers) - 1]
    return last["start"] + last["inputs"]  # type: ignore[no-any-return]


@subroutine
def forward(shape: Shape, weights: Matrix, activations: Array, rows: int, outputs: int) -> None:
    size = shape.activations
    for number in range(len(shape.layers)):
        layer = shape.layers[number]
        start, stop = layer["start"], layer["start"] + layer["inputs"]
        for row in range(rows):
            for at in range(row * size + start, row * size + stop if number else 0, _HALF):
                save(activations, at, most(load_vector(activations, at), 0))
            activations[row * size + stop - 1] = 1
        for unit in range(0, _units_in_use(shape, number, outputs), TILE):
            inputs, sums = Matrix(activations, size, start), Matrix(activations, size, stop + unit)
            _multiply(
                inputs,
                signed(1),
                _tile_of(weights, layer, unit),
                rows,
                layer["inputs"],
                sums,
                rows < 0,
            )
    for row in range(rows):  # the fields' products count in the first total directly too
        products = load_eight(activations, row * size + shape.fields * WIDTH)
        activations[row * size + first_total(shape)] += total_of(products)


@inlined
def _turn(gradients: Gradients, size: int, start: int, count: int, to_units: bool) -> None:
    """Copy some activations' gradients from one layout to the other."""
    by_row, by_unit, _ = gradients
    for place in range(start, start + count, 8):
        for row in range(0, BATCH, 8):
            if to_units:
                transpose_eight(
                    by_row, row * size + place, size, by_unit, place * BATCH + row, BATCH
                )
            else:
                transpose_eight(
                    by_unit, place * BATCH + row, BATCH, by_row, row * size + place, size
                )


@subroutine
def backward(
    shape: Shape, weights: Matrix, activations: Array, gradients: Gradients, outputs: int
) -> None:
    """From the totals' gradients in `by_row`. Those of the embeddings end up there too."""
    size, by_row, by_unit = shape.activations, gradients.by_row, gradients.by_unit
    tile, one = signed(TILE), signed(1)
    _turn(gradients, size, first_total(shape), -(-outputs // TILE) * TILE, True)
    for number in range(len(shape.layers) - 1, -1, -1):
        layer = shape.layers[number]
        start, stop = layer["start"], layer["start"] + layer["inputs"]
        needed = layer["inputs"] if number else (shape.fields + 1) * WIDTH
        for unit in range(0, _units_in_use(shape, number, outputs), TILE):
            own = _tile_of(Matrix(gradients.weights, tile, signed(0)), layer, unit)
            _multiply(
                Matrix(activations, one, start),
                size,
                Matrix(by_row, size, stop + unit),
                layer["inputs"],
                tile,
                own,
                unit < 0,
            )
            after, before = (
                Matrix(by_unit, tile, (stop + unit) * BATCH),
                Matrix(by_unit, tile, start * BATCH),
            )
            _multiply(_tile_of(weights, layer, unit), one, after, needed, tile, before, unit > 0)
        _turn(gradients, size, start, needed, False)
        if number:
            for row in range(BATCH):
                for at in range(row * size + start, row * size + stop, _HALF):
                    save(
                        by_row,
                        at,
                        if_positive(load_vector(activations, at), load_vector(by_row, at)),
                    )
                by_row[row * size + stop - 1] = 0
            _turn(gradients, size, start, needed, True)
    for row in range(BATCH):
        at = row * size + shape.fields * WIDTH
        save(by_row, at, load_eight(by_row, at) + by_row[row * size + first_total(shape)])
