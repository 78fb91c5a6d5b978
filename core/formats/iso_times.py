"""Reading ISO 8601 dates and times, in kernels."""

from streamgrad.compiled import Array, inlined, load_word, signed, subroutine
from streamgrad.formats.numerals import POWERS_OF_TEN, read_digits
from streamgrad.formats.text import LOWER_CASE

NO_TIME = -(2**63)
_PLUS, _MINUS, _DOT, _COLON, _SPACE, _T, _Z = b"+-.: tz"


@inlined
def _two_digits(data: Array, position: int, end: int, most: int) -> int:
    number, after = read_digits(data, position, min(position + 2, end), 0)
    return number if after == position + 2 and number <= most else -1


@inlined
def _days_since_1970(year: int, month: int, day: int) -> int:
    year -= month <= 2  # years start in March, so that the leap day comes last
    day_of_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + day_of_year - 719_468


@subroutine
def parse_time(data: Array, start: int, end: int) -> int:
    """Read an ISO 8601 date or time as microseconds since 1970. No zone means UTC."""
    if end - start < 10 or data[start + 4] != _MINUS or data[start + 7] != _MINUS:
        return NO_TIME
    year, after = read_digits(data, start, start + 4, 0)
    month, day = _two_digits(data, start + 5, end, 12), _two_digits(data, start + 8, end, 31)
    days = _days_since_1970(year, month, day)
    next_month = _days_since_1970(year + month // 12, month % 12 + 1, 1)
    if after != start + 4 or month < 1 or day < 1 or days >= next_month:
        return NO_TIME
    seconds, micros, position = days * 86_400, 0, start + 10
    if position < end and (data[position] | LOWER_CASE == _T or data[position] == _SPACE):
        unit = 3600
        while unit and position < end and (unit == 3600 or data[position] == _COLON):
            part = _two_digits(data, position + 1, end, 24 if unit == 3600 else 60)
            if part < 0:
                return NO_TIME
            seconds += part * unit
            position += 3
            unit //= 60
        if position < end and data[position] == _DOT:
            micros, after = read_digits(data, position + 1, min(position + 7, end), 0)
            micros *= signed(POWERS_OF_TEN[position + 7 - after])
            _, position = read_digits(data, after, end, 0)
        position += position < end and data[position] == _SPACE
        if end - position == 3 and load_word(data, position) & 0xFFFFFF == 0x435455:  # UTC
            position = end
        elif position < end and data[position] | LOWER_CASE == _Z:
            position += 1
        elif position < end and (data[position] == _PLUS or data[position] == _MINUS):
            sign = 1 if data[position] == _PLUS else -1
            hours, minutes = _two_digits(data, position + 1, end, 23), 0
            position += 3
            if position < end:
                position += data[position] == _COLON
                minutes = _two_digits(data, position, end, 59)
                position += 2
            if hours < 0 or minutes < 0:
                return NO_TIME
            seconds -= sign * (hours * 3600 + minutes * 60)
    return seconds * 1_000_000 + micros if position == end else NO_TIME
