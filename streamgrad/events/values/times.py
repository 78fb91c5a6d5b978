"""Reading dates, times of day and durations, in kernels. Times are microseconds since 1970."""

import numpy as np

from streamgrad.events.text import LOWER_CASE, first_bytes, lower_case
from streamgrad.events.values.numerals import POWERS_OF_TEN, is_digit, read_digits
from streamgrad.jit import Array, inlined, signed, subroutine

NO_TIME = -(2**63)
EITHER_ORDER = NO_TIME + 1  # 01/02/2024, where nothing says which of the two is the day
ANY_ORDER, DAY_FIRST, MONTH_FIRST = range(3)
ORDERS = {None: ANY_ORDER, "dmy": DAY_FIRST, "mdy": MONTH_FIRST}
MICROS_A_SECOND = 1_000_000
MICROS_A_DAY = 86_400 * MICROS_A_SECOND

_PLUS, _MINUS, _DOT, _COMMA, _SLASH, _COLON, _SPACE, _BRACKET = b"+-.,/: ["
_A, _D, _H, _M, _P, _S, _T, _Z = b"adhmpstz"
_NAMED = 100  # added to the number of a month that is given by its name


def _word(text: str) -> int:
    return int.from_bytes(text.encode()[:8], "little")


_AM, _PM, _UTC, _GMT, _NARROW_SPACE = map(_word, ("am", "pm", "utc", "gmt", "\u202f"))
_CAPITAL_UTC = _word("UTC")
_ORDINALS = tuple(map(_word, ("st", "nd", "rd", "th")))
_WEEKDAYS = tuple(map(_word, ("mon", "tue", "wed", "thu", "fri", "sat", "sun")))
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = np.array(
    [(_word("sept"), 9)]
    + [
        (_word(spelling), number)
        for number, name in enumerate(_MONTH_NAMES.split(), 1)
        for spelling in (name, name[:3])
    ]
)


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
def _midnight(year: int, month: int, day: int) -> int:
    days = _days_since_1970(year, month, day)
    next_month = _days_since_1970(year + month // 12, month % 12 + 1, 1)
    return days * MICROS_A_DAY if 1 <= month <= 12 and day >= 1 and days < next_month else NO_TIME


@subroutine
def compact_time(number: int) -> int:
    """Read a number such as 20240106 or 20240106093000, of a year from 1900 to 2199."""
    date, clock = divmod(number, 10**6) if number >= 10**8 else (number, 0)
    hours, minutes, seconds = clock // 10_000, clock // 100 % 100, clock % 100
    if not (1900_00_00 <= date < 2200_00_00 and hours < 24 and minutes < 60 and seconds < 60):
        return NO_TIME
    day = _midnight(date // 10_000, date // 100 % 100, date % 100)
    return day if day == NO_TIME else day + (hours * 3600 + minutes * 60 + seconds) * 10**6


@subroutine
def _read_letters(data: Array, position: int, end: int) -> tuple[int, int]:
    """The first eight of the letters here in lower case, or 0, and the position after them all."""
    after = position
    while after < end and _A <= data[after] | LOWER_CASE <= _Z:
        after += 1
    word = lower_case(first_bytes(data, position, after - position)) if after > position else 0
    return word, after


@inlined
def _read_fraction(data: Array, position: int, end: int) -> tuple[int, int]:
    """The digits after a decimal mark, in millionths."""
    micros, after = read_digits(data, position, min(position + 6, end), 0)
    micros *= signed(POWERS_OF_TEN[position + 6 - after])
    return micros, read_digits(data, after, end, 0)[1]


@inlined
def _read_zone(data: Array, position: int, end: int) -> tuple[int, bool]:
    """How far the zone is ahead of UTC, and whether ISO 8601 writes it so."""
    word, after = _read_letters(data, position, end)
    if word and word != _Z and word != _UTC and word != _GMT:
        return NO_TIME, False
    if after == end:
        return 0, word == 0 or word == _Z or first_bytes(data, position, 3) == _CAPITAL_UTC
    position, ahead = after, 0
    if data[position] == _PLUS or data[position] == _MINUS:
        sign = 1 if data[position] == _PLUS else -1
        hours, minutes = _two_digits(data, position + 1, end, 23), 0
        position += 3
        if position < end and (data[position] == _COLON or is_digit(data[position])):
            position += data[position] == _COLON
            minutes = _two_digits(data, position, end, 59)
            position += 2
        if hours < 0 or minutes < 0:
            return NO_TIME, False
        ahead = sign * (hours * 3600 + minutes * 60) * MICROS_A_SECOND
    elif not word:
        return NO_TIME, False
    # Java, JavaScript and Go go on to name the zone, which adds nothing.
    if position < end and data[position] != _SPACE and data[position] != _BRACKET:
        return NO_TIME, False
    return ahead, position == end and not word


@subroutine
def parse_clock(data: Array, position: int, end: int) -> tuple[int, bool]:
    """A time of day as microseconds since midnight UTC, and whether it is in ISO's usual form."""
    hours, after = read_digits(data, position, min(position + 2, end), 0)
    if after == position or hours > 24:
        return NO_TIME, False
    is_iso, seconds, micros, unit, position = after == position + 2, 0, 0, 60, after
    while unit and position < end and (data[position] == _COLON or is_digit(data[position])):
        is_iso &= data[position] == _COLON
        position += data[position] == _COLON
        part = _two_digits(data, position, end, 60)
        if part < 0:
            return NO_TIME, False
        seconds, unit, position = seconds + part * unit, unit // 60, position + 2
    if position < end and (data[position] == _DOT or (data[position] == _COMMA and not unit)):
        is_iso &= data[position] == _DOT
        micros, position = _read_fraction(data, position + 1, end)
    position += position < end and data[position] == _SPACE
    half = position + 3 * (position + 3 < end and first_bytes(data, position, 3) == _NARROW_SPACE)
    word, after = _read_letters(data, half, end)
    if (word == _AM or word == _PM) and hours <= 12:
        is_iso, hours = False, hours % 12 + 12 * (word == _PM)
        position = after + (after < end and data[after] == _SPACE)
    ahead, is_iso_zone = _read_zone(data, position, end)
    if ahead == NO_TIME:
        return NO_TIME, False
    return (hours * 3600 + seconds) * MICROS_A_SECOND + micros - ahead, is_iso and is_iso_zone


@subroutine
def parse_iso_time(data: Array, start: int, end: int) -> int:
    """Read a date such as 2024-01-31, with or without a time of day. No zone means UTC."""
    if end - start < 10 or data[start + 4] != _MINUS or data[start + 7] != _MINUS:
        return NO_TIME
    year, after = read_digits(data, start, start + 4, 0)
    month, day = _two_digits(data, start + 5, end, 12), _two_digits(data, start + 8, end, 31)
    midnight = _midnight(year, month, day) if after == start + 4 else NO_TIME
    if midnight == NO_TIME or end - start == 10:
        return midnight
    if data[start + 10] | LOWER_CASE != _T and data[start + 10] != _SPACE:
        return NO_TIME
    clock, is_iso = parse_clock(data, start + 11, end)
    return midnight + clock if is_iso else NO_TIME


@subroutine
def _read_part(data: Array, position: int, end: int) -> tuple[int, int, int]:
    """A number or a month (-1 for neither), its count of digits, and the position after it."""
    number, after = read_digits(data, position, end, 0)
    word, after_word = _read_letters(data, after, end)
    if after > position:
        return number, after - position, after_word if word in _ORDINALS else after
    for row in range(len(_MONTHS)):
        if _MONTHS[row, 0] == word:
            return _NAMED + _MONTHS[row, 1], 0, after_word
    return -1, 0, position


@subroutine
def _skip_marks(data: Array, position: int, end: int) -> int:
    while position < end and (data[position] == _SPACE or _COMMA <= data[position] <= _SLASH):
        position += 1
    return position


@inlined
def _full_year(year: int, digits: int) -> int:
    if digits == 2:
        return year + (2000 if year < 69 else 1900)  # as POSIX reads %y
    return year if digits == 4 and 1600 <= year < 2200 else -1


@inlined
def _in_order(year: int, first: int, second: int, mark: int, order: int) -> int:
    day_first, month_first = _midnight(year, second, first), _midnight(year, first, second)
    if order != ANY_ORDER:
        return day_first if order == DAY_FIRST else month_first
    if day_first == NO_TIME or month_first == NO_TIME or day_first == month_first:
        return max(day_first, month_first)
    return day_first if mark == _DOT else EITHER_ORDER  # no country writes 12.31.2024


@inlined
def _read_date(data: Array, position: int, end: int, order: int) -> tuple[int, int, int]:
    """A date's midnight, and where its time of day starts and ends."""
    word, after = _read_letters(data, position, end)
    if word & 0xFFFFFF in _WEEKDAYS:
        position = _skip_marks(data, after, end)
    first, first_digits, after_first = _read_part(data, position, end)
    if first_digits == 8:
        return compact_time(first), after_first, end
    second_at = _skip_marks(data, after_first, end)
    second, second_digits, after_second = _read_part(data, second_at, end)
    third_at = _skip_marks(data, after_second, end)
    third, third_digits, after = _read_part(data, third_at, end)
    if min(first, second, third) < 0 or not third_digits or second_digits > 2 or first_digits > 4:
        return NO_TIME, end, end
    year, mark = _full_year(third, third_digits), data[after_first]
    if not first_digits:
        if after < end and data[after] == _COLON and third_digits == 2:  # Mar 4 10:00:00 2025
            year, last = read_digits(data, end - 4, end, 0)
            year, after, end = _full_year(year, last - end + 4), after_second, end - 5
        return _midnight(year, first - _NAMED, second) if year > 0 else NO_TIME, after, end
    is_numeric = second_digits > 0
    has_one_mark = second_at - after_first == 1 == third_at - after_second
    if is_numeric and not (has_one_mark and mark == data[after_second] and mark >= _MINUS):
        return NO_TIME, end, end
    if first_digits == 4:
        year = _full_year(first, first_digits) if third_digits <= 2 else -1
        return _midnight(year, second % _NAMED, third) if year > 0 else NO_TIME, after, end
    if year < 0 or first_digits > 2 or (is_numeric and third_digits == 2 and mark != _SLASH):
        return NO_TIME, end, end  # 1.2.10 is a version
    if is_numeric:
        return _in_order(year, first, second, mark, order), after, end
    return _midnight(year, second - _NAMED, first), after, end


@subroutine
def parse_time(data: Array, start: int, end: int, order: int) -> int:
    """Read any spelling of a date that we know, or a time of day alone, as on 1 January 1970."""
    micros = parse_iso_time(data, start, end)
    if micros != NO_TIME or not 4 <= end - start <= 100:
        return micros
    if data[start + 1] == _COLON or data[start + 2] == _COLON:
        return parse_clock(data, start, end)[0]
    midnight, position, end = _read_date(data, start, end, order)
    if midnight == NO_TIME or position >= end:
        return midnight
    if data[position] | LOWER_CASE == _T or data[position] == _COLON:
        position += 1
    elif data[position] == _SPACE or data[position] == _COMMA:
        position = _skip_marks(data, position, end)
    else:
        return NO_TIME
    clock = parse_clock(data, position, end)[0]
    if clock == NO_TIME:
        return NO_TIME
    return midnight if midnight == EITHER_ORDER else midnight + clock


@subroutine
def parse_duration(data: Array, start: int, end: int) -> int:
    """Read an ISO 8601 duration in days or less, such as P1DT2H30.5S."""
    position = start + (data[start] == _MINUS) + 1
    if position >= end or data[position - 1] | LOWER_CASE != _P:
        return NO_TIME
    total, is_clock = 0, False
    while position < end:
        if data[position] | LOWER_CASE == _T:
            is_clock, position = True, position + 1
        (whole, after), micros = read_digits(data, position, end, 0), 0
        if after == position or after - position > 12:
            return NO_TIME
        if after < end and data[after] == _DOT:
            micros, after = _read_fraction(data, after + 1, end)
        letter = data[after] | LOWER_CASE if after < end else 0
        unit = 3600 if letter == _H else 60 if letter == _M else 1 if letter == _S else 0
        unit = unit if is_clock else 86_400 if letter == _D else 0
        if not unit or whole * unit > 10**12:
            return NO_TIME
        total, position = total + (whole * MICROS_A_SECOND + micros) * unit, after + 1
    return -total if data[start] == _MINUS else total
