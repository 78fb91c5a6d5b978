"""Runs the kernels' own source as Python, where a fuzzer can see which branches it takes.

Python's integers do not wrap and numpy's do not widen, so each kernel is given views that read as
Python integers, and twins of the intrinsics. Every index is checked, negative ones too.
"""

import functools
import struct
from fractions import Fraction

import numpy as np


def wrap(number):
    return (number + 2**63) % 2**64 - 2**63


class View:
    """An array, or one record of it, as numba reads and writes it."""

    __slots__ = ("array",)

    def __init__(self, array):
        self.array = array

    def __len__(self):
        return len(self.array)

    def __iter__(self):
        return (self[at] for at in range(len(self.array)))

    @property
    def shape(self):
        return self.array.shape

    @property
    def flat(self):
        return View(self.array.reshape(-1))

    def __getitem__(self, index):
        _check(index)
        found = self.array[index]
        return View(found) if isinstance(found, np.ndarray | np.void) else found.item()

    def __setitem__(self, index, value):
        _check(index)
        value = value.array if isinstance(value, View) else value
        try:
            self.array[index] = value
        except OverflowError:
            self.array[index] = np.int64(wrap(value)).astype(self.array[index].dtype)


def _check(index):
    # The kernels' one use of an index from the end is -1, for the label's row and column.
    if type(index) is int and index < 0:
        raise IndexError(index)
    if type(index) is tuple and min(index) < -1:
        raise IndexError(index)


def _viewed(value):
    if isinstance(value, np.ndarray | np.void):
        return View(value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_viewed, value))
    return value.item() if isinstance(value, np.generic) else value


def _wrapped(value):
    if type(value) is tuple:
        return tuple(map(_wrapped, value))
    if isinstance(value, np.generic):
        return value.item()
    return wrap(value) if type(value) is int else value


def _helper(function):
    return functools.wraps(function)(lambda *arguments: _wrapped(function(*arguments)))


def _kernel(function):
    return functools.wraps(function)(lambda *given: _wrapped(function(*map(_viewed, given))))


def _load_word(data, position):
    _check(position)
    return struct.unpack_from("<q", data.array, position)[0]


def _copy_bytes(source, start, length, target, position):
    _check(start), _check(position)
    size = -(-length // 8) * 8
    struct.pack_into(
        f"{size}s", target.array, position, *struct.unpack_from(f"{size}s", source.array, start)
    )
    return position + length


def _bytes_within(data, position, low, high):
    _check(position)
    found = struct.unpack_from("64B", data.array, position)
    return wrap(sum(1 << at for at, byte in enumerate(found) if low <= byte <= high))


def _weigh_bytes(data, position, bits, factors, first):
    _check(position), _check(first)
    found = struct.unpack_from("16B", data.array, position)
    return wrap(sum((byte | bits) * int(factors[first + at]) for at, byte in enumerate(found)))


def _strtod(data, position, length):
    _check(position)
    return float(struct.unpack_from(f"{length}s", data.array, position)[0])


def _cast(source, target):
    return lambda value: struct.unpack(target, struct.pack(source, value))[0]


TWINS = {
    "kernel": _kernel,
    "inlined": _helper,
    "subroutine": _helper,
    "signed": lambda number: wrap(int(number)),
    "unsigned": lambda number: int(number) % 2**64,
    "load_word": _load_word,
    "store_word": lambda data, position, word: struct.pack_into("<q", data.array, position, word),
    "low_half": lambda word: (word + 2**31) % 2**32 - 2**31,
    "copy_bytes": _copy_bytes,
    "bytes_within": _bytes_within,
    "weigh_bytes": _weigh_bytes,
    "choose": lambda condition, if_true, if_false: if_true if condition else if_false,
    "fused": lambda a, b, c: float(Fraction(a) * Fraction(b) + Fraction(c)),
    "strtod": _strtod,
    "prefetch": lambda array, index: None,
    "shift_right": lambda value, count: wrap(int(value) % 2**64 >> count),
    "trailing_zeros": lambda value: (value & -value).bit_length() - 1 if value else 64,
    "float_from_bits": lambda bits: _cast("<q", "<d")(wrap(int(bits))),
    "float32_from_bits": lambda bits: _cast("<I", "<f")(int(bits) % 2**32),
    "bits_of_float": _cast("<d", "<q"),
}


def install():
    """Call before any module with kernels is imported."""
    from streamgrad import jit

    vars(jit).update(TWINS)
