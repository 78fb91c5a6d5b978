"""A column of each logical type, and how each format writes its values."""

import base64
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class Column(NamedTuple):
    kinds: tuple[str, ...]  # of feature
    make: Callable[[Any], Any]
    arrow: pa.DataType
    avro: list[tuple[Any, Callable[[Any], Any]]]  # types, each with what it stores
    connect: tuple[dict, Callable[[Any], Any]]
    texts: list[Callable[[Any], Any]]
    json: list[Callable[[Any], Any]]  # besides the texts


def same(value):
    return value


def digits(scale, size=None):
    def stored(number):
        whole = int(number.as_integer_ratio()[0] * 10**scale // number.as_integer_ratio()[1])
        return whole.to_bytes(size or whole.bit_length() // 8 + 1, signed=True)

    return stored


def in_base64(stored):
    return lambda number: base64.b64encode(stored(number)).decode()


def since(unit, start=EPOCH):
    return lambda value: (value - start) // unit


def since_midnight(unit):
    return lambda clock: since(unit)(datetime.combine(EPOCH.date(), clock, UTC))


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def named(kind, name, **more):
    return {"type": kind, "connect.name": name, **more}


def decimal_column(make, precision, scale):
    name = "org.apache.kafka.connect.data.Decimal"
    members = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    variable = named("record", "io.debezium.data.VariableScaleDecimal", fields=members)
    sizes = {"precision": precision, "scale": scale}
    oracle = logical("bytes", "decimal", precision=64, scale=127) | named("bytes", name)
    return Column(
        ("categorical", "numeric"),
        make,
        pa.decimal128(precision, scale),
        [
            (logical("bytes", "decimal", **sizes), digits(scale)),
            (logical("fixed", "decimal", size=16, **sizes), digits(scale, 16)),
            (variable, lambda number: {"scale": scale, "value": digits(scale)(number)}),
            (oracle | {"connect.parameters": {"scale": "127"}}, digits(127)),
        ],
        ({"name": name, "parameters": {"scale": str(scale)}}, in_base64(digits(scale))),
        [str, lambda number: f"{number:.{scale}f}"],
        [same, lambda number: {"$numberDecimal": str(number)}, lambda number: {"N": str(number)}],
    )


MILLISECOND, DAY = 1000 * MICROSECOND, timedelta(1)
COLUMNS = {
    "uuid": Column(
        ("categorical",),
        lambda random: UUID(int=random.getrandbits(128)),
        pa.uuid(),
        [
            (logical("fixed", "uuid", size=16), lambda id: id.bytes),
            (logical("string", "uuid"), str),
        ],
        ({"name": "io.debezium.data.Uuid"}, str),
        [str, lambda id: str(id).upper()],
        [lambda id: {"$uuid": str(id)}, lambda id: {"string": str(id)}],
    ),
    "single": Column(
        ("categorical",),
        lambda random: round(random.uniform(-99, 99), random.randint(0, 4)),
        pa.float32(),
        [("float", same), ("double", same)],
        ({}, same),
        [str],
        [same, lambda number: {"float": number}],
    ),
    "double": Column(
        ("categorical", "numeric"),
        lambda random: random.uniform(-1, 1) * 10.0 ** random.randint(-8, 3),
        pa.float64(),
        [("double", same)],
        ({}, same),
        [repr],
        [same, lambda number: {"$numberDouble": repr(number)}],
    ),
    "whole": Column(
        ("categorical", "numeric"),
        lambda random: random.choice([random.randint(-9999, 9999), random.getrandbits(63)]),
        pa.int64(),
        [("long", same)],
        ({}, same),
        [str, lambda number: f"{number}.0"],
        [same, lambda number: {"long": number}, lambda number: {"$numberLong": str(number)}],
    ),
    "money": decimal_column(lambda random: Decimal(random.randint(-9999, 9999)) / 100, 10, 2),
    "wide": decimal_column(lambda random: Decimal(random.randint(-(10**9), 10**9)) / 1000, 38, 18),
    "account": decimal_column(lambda random: Decimal(random.getrandbits(70)), 38, 3),
    "truth": Column(
        ("categorical", "numeric"),
        lambda random: random.random() < 0.5,
        pa.bool_(),
        [("boolean", same), ("int", int)],
        ({}, same),
        [str, lambda yes: "ft"[yes], lambda yes: "NY"[yes], lambda yes: ("no", "Yes")[yes], int],
        [same, lambda yes: {"boolean": yes}, lambda yes: {"BOOL": yes}],
    ),
    "word": Column(
        ("categorical", "text"),
        lambda random: random.choice(["red", "größe", "a b", "猫", "x" * 70]),
        pa.string(),
        [("string", same), ("bytes", str.encode)],
        ({}, same),
        [same, lambda word: f" {word} "],
        [lambda word: {"S": word}, lambda word: {"com.shop.Colour": word}],
    ),
    "day": Column(
        ("time",),
        lambda random: date(2020, 1, 1) + random.randrange(2000) * DAY,
        pa.date32(),
        [
            (logical("int", "date"), since(DAY, EPOCH.date())),
            (named("int", "io.debezium.time.Date"), since(DAY, EPOCH.date())),
        ],
        ({"name": "org.apache.kafka.connect.data.Date"}, since(DAY, EPOCH.date())),
        [f"{{:{form}}}".format for form in ("%F", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%B %d, %Y")],
        [lambda day: int(f"{day:%Y%m%d}")],
    ),
    "moment": Column(
        ("time", "numeric", "categorical"),
        lambda random: EPOCH + random.randint(-(10**11), 2 * 10**12) * MILLISECOND,
        pa.timestamp("ns", "Asia/Tokyo"),
        [
            (logical("long", "timestamp-millis"), since(MILLISECOND)),
            (logical("long", "local-timestamp-micros"), since(MICROSECOND)),
            (named("long", "io.debezium.time.Timestamp"), since(MILLISECOND)),
            (
                named("long", "io.debezium.time.NanoTimestamp"),
                lambda t: 1000 * since(MICROSECOND)(t),
            ),
        ],
        ({"name": "io.debezium.time.MicroTimestamp"}, since(MICROSECOND)),
        [datetime.isoformat, "{:%F %T.%f} UTC".format, "{:%Y/%m/%d %I:%M:%S.%f %p %z}".format],
        [lambda moment: {"$date": moment.isoformat()}],
    ),
    "clock": Column(
        ("time", "numeric", "categorical"),
        lambda random: time(random.randrange(24), random.randrange(60), random.randrange(60)),
        pa.time32("s"),
        [
            (logical("int", "time-millis"), since_midnight(MILLISECOND)),
            (named("long", "io.debezium.time.MicroTime"), since_midnight(MICROSECOND)),
        ],
        ({"name": "org.apache.kafka.connect.data.Time"}, since_midnight(MILLISECOND)),
        [time.isoformat, "{:%T.%f}".format],
        [],
    ),
    "took": Column(
        ("numeric",),
        lambda random: random.randint(-(10**6), 10**9) * MILLISECOND,
        pa.duration("ms"),
        [(named("long", "io.debezium.time.MicroDuration"), since(MICROSECOND, timedelta()))],
        ({"name": "io.debezium.time.MicroDuration"}, since(MICROSECOND, timedelta())),
        [timedelta.total_seconds],
        [same],
    ),
}
