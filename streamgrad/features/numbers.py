"""How a number becomes features: a term that outliers cannot stretch, two knots, its value."""

import math

import numpy as np

from streamgrad.jit import bits_of_float, choose, inlined

KNOTS_AN_OCTAVE = 4
KNOTS_A_SIDE = 54
KNOTS = 2 * KNOTS_A_SIDE + 2
LINEAR_REACH = 1e4  # in spreads; a `linear` value beyond it would swamp every other feature
_STEPS_A_KNOT = 8
_LARGEST_CODE = 2.0**20
_STRAIGHT_UP_TO = 8.0
_BITS_OF_ONE = 1023 << 52


@inlined
def octaves(magnitude: float) -> float:
    """log2(1 + magnitude), straight between powers of two, read from the float's own bits."""
    return (bits_of_float(1.0 + magnitude) - _BITS_OF_ONE) * 2.0**-52  # type: ignore[no-any-return]


@inlined
def squash(scaled: float) -> float:
    """The value itself where it is ordinary; beyond, it levels off at twice that limit."""
    size = abs(scaled)
    if size > _STRAIGHT_UP_TO:
        size = 2 * _STRAIGHT_UP_TO - _STRAIGHT_UP_TO**2 / size
    return math.copysign(size, scaled)


@inlined
def signed_octaves(number: float) -> float:
    """For a number that has no scaling, such as one in a map."""
    return math.copysign(min(octaves(abs(number)), 40.0), number)


@inlined
def knot_position(scaled: float) -> float:
    """Where the value lies among the knots, from 0 to KNOTS - 2."""
    side = min(octaves(abs(scaled)) * KNOTS_AN_OCTAVE, KNOTS_A_SIDE)
    return KNOTS_A_SIDE + math.copysign(side, scaled)


@inlined
def fine_value(number: float, position: float) -> int:
    """Whole numbers may be codes or round sums, so each stands alone. Others share small steps."""
    is_whole = (abs(number) < _LARGEST_CODE) & (number == np.rint(number))
    return int(choose(is_whole, number + 2 * _LARGEST_CODE, position * _STEPS_A_KNOT))
