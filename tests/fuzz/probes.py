"""Kernels that let Python call the number and time readers on their own."""

import numpy as np

from streamgrad.events.cells import PADDING
from streamgrad.events.values.numerals import parse_number
from streamgrad.events.values.times import ANY_ORDER, parse_duration, parse_time
from streamgrad.jit import kernel, signed


@kernel
def _number(data, length):
    return parse_number(data, 0, length)


@kernel
def _time(data, length):
    parse_duration(data, 0, length)
    return parse_time(data, 0, length, signed(ANY_ORDER))


def _buffer(text):
    """Digits follow the text, as another event's bytes might."""
    return np.frombuffer(bytearray(text + b"7" * len(PADDING)), np.uint8), len(text)


def number_of_text(text):
    return _number(*_buffer(text))


def time_of_text(text):
    return _time(*_buffer(text))
