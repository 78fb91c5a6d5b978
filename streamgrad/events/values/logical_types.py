"""Avro's logical types, and the named types of Kafka Connect and Debezium that mean the same."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from streamgrad.events.values.times import MICROS_A_DAY

MAX_SCALE = 400
DECIMAL, VARIABLE_DECIMAL, DURATION = "decimal", "variable-decimal", "duration-micros"

# Microseconds a unit, or if negative, units a microsecond.
_UNITS = {"millis": 1000, "micros": 1, "nanos": -1000}
TIME_UNITS = {"date": MICROS_A_DAY} | {
    f"{kind}-{unit}": size for kind in ("time", "timestamp") for unit, size in _UNITS.items()
}
_NAMED_TYPES = {
    "org.apache.kafka.connect.data.Decimal": DECIMAL,
    "org.apache.kafka.connect.data.Date": "date",
    "org.apache.kafka.connect.data.Time": "time-millis",
    "org.apache.kafka.connect.data.Timestamp": "timestamp-millis",
    "io.debezium.data.VariableScaleDecimal": VARIABLE_DECIMAL,
    "io.debezium.time.Date": "date",
    "io.debezium.time.Time": "time-millis",
    "io.debezium.time.MicroTime": "time-micros",
    "io.debezium.time.NanoTime": "time-nanos",
    "io.debezium.time.Timestamp": "timestamp-millis",
    "io.debezium.time.MicroTimestamp": "timestamp-micros",
    "io.debezium.time.NanoTimestamp": "timestamp-nanos",
    "io.debezium.time.MicroDuration": DURATION,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def named_type(name: Any) -> str | None:
    """The logical type of one of Connect's or Debezium's names."""
    return _NAMED_TYPES.get(name) if isinstance(name, str) else None


def python_time(logical: str, count: int) -> Any:
    """A date, time or duration as Python has it; None if it lies beyond that, as "infinity" does.

    >>> print(python_time("date", 19_728), python_time("time-nanos", 3600 * 10**9))
    2024-01-06 01:00:00
    """
    unit = TIME_UNITS.get(logical, 1)
    try:
        elapsed = timedelta(microseconds=count * unit if unit > 0 else count // -unit)
        moment = _EPOCH + elapsed
    except OverflowError:
        return None
    if logical == DURATION:
        return elapsed
    if logical.startswith("time-") and moment.date() == _EPOCH.date():
        return moment.time()
    return date(*moment.timetuple()[:3]) if logical == "date" else moment


def python_decimal(digits: bytes, scale: int) -> Decimal:
    """
    >>> python_decimal(bytes([3, 22]), 2)
    Decimal('7.90')
    """
    return Decimal(f"{int.from_bytes(digits, signed=True)}E{-scale}")
