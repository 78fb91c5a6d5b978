"""Linear algebra in twice the precision of float64: each number is a high part plus a low part.

Sums of outer products square a problem's condition number. With 32 digits there is room for that.
"""

from streamgrad.jit import Array, fused, inlined, kernel, unsigned

HighAndLow = tuple[float, float]
_LEAST_PIVOT = 1e-26  # as a share of its diagonal entry; the rounding of the sums is near 1e-30


@inlined
def plus(high: float, low: float, other_high: float, other_low: float) -> HighAndLow:
    total = high + other_high
    share = total - high
    return total, low + (other_low + ((high - (total - share)) + (other_high - share)))


@inlined
def plus_product(high: float, low: float, a: float, b: float) -> HighAndLow:
    product = a * b
    return plus(high, low, product, fused(a, b, -product))


@inlined
def _minus_product(high: float, low: float, a: HighAndLow, b: HighAndLow) -> HighAndLow:
    high, low = plus_product(high, low, -a[0], b[0])
    return high, low - (a[0] * b[1] + a[1] * b[0])


@inlined
def _quotient(a: HighAndLow, b: HighAndLow) -> HighAndLow:
    first = (a[0] + a[1]) / b[0]
    high, low = _minus_product(a[0], a[1], (first, 0.0), b)
    return first, (high + low) / b[0]


@kernel
def add_to(high: Array, low: Array, places: Array, other_high: Array, other_low: Array) -> None:
    """Add a lower triangle to the rows and columns `places` of a larger one."""
    for row in range(len(places)):
        for column in range(row + 1):
            at = places[row], places[column]
            high[at], low[at] = plus(
                high[at], low[at], other_high[row, column], other_low[row, column]
            )


@kernel
def eliminate(high: Array, low: Array, shifts: Array) -> int:
    """Gaussian elimination, in place, of a symmetric matrix plus `shifts` on its diagonal.

    Only the upper triangle counts, and its last column is the right-hand side. Gives the first
    row that depends on those before it, or -1.
    """
    size = len(high)
    for row in range(size):
        highs, lows = high[row], low[row]
        highs[row], lows[row] = plus(highs[row], lows[row], shifts[row], 0.0)
        diagonal = highs[row]
        for above in range(row):
            above_highs, above_lows = high[above], low[above]
            if above_highs[row] == 0:
                continue
            factor = _quotient(
                (above_highs[row], above_lows[row]), (above_highs[above], above_lows[above])
            )
            for at in range(unsigned(row), unsigned(size)):
                highs[at], lows[at] = _minus_product(
                    highs[at], lows[at], factor, (above_highs[at], above_lows[at])
                )
        for at in range(row, size):
            highs[at], lows[at] = plus(highs[at], 0.0, lows[at], 0.0)
        if row < size - 1 and not highs[row] > _LEAST_PIVOT * diagonal:
            return row
    return -1


@kernel
def substitute(high: Array, low: Array, solution: Array) -> None:
    """After `eliminate`, fill each row of `solution` with an unknown's high and low part."""
    last = len(high) - 1
    for row in range(last - 1, -1, -1):
        rest = high[row, last], low[row, last]
        for at in range(row + 1, last):
            known = solution[at, 0], solution[at, 1]
            rest = _minus_product(rest[0], rest[1], (high[row, at], low[row, at]), known)
        solution[row, 0], solution[row, 1] = _quotient(rest, (high[row, row], low[row, row]))
