"""Why an event is not learned, and the limits past which it is rejected."""

MAX_EVENT_BYTES = 8 << 20
MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_FEATURES = 100_000
MAX_CLASSES = 128

# Plain integers, because kernels return them.
OK = 0
SKIPPED = 1
CUT_SHORT = 2
LEFT_OVER = 3
BAD_AVRO = 4
BAD_JSON = 5
BAD_TEXT = 6
TOO_LARGE = 7
TOO_DEEP = 8
TOO_MANY_VALUES = 9
TOO_MANY_FEATURES = 10
NO_LABEL = 11
BAD_LABEL = 12
BAD_WEIGHT = 13
NOT_A_NUMBER = 14
NOT_A_TIME = 15
NOT_FINITE = 16
OUT_OF_REACH = 17
FRAMED = 18
NOT_FRAMED = 19
UNKNOWN_SCHEMA = 20
UNUSABLE_SCHEMA = 21
UNKNOWN_FINGERPRINT = 22
JSON_FOR_AVRO = 23
AVRO_FOR_JSON = 24
UNCLEAR_DATE = 25
UNCLEAR_UNIT = 26
NOT_A_COUNT = 27
BAD_EXPOSURE = 28
TOO_MANY_CLASSES = 29
BAD_PROTOBUF = 30
# Only of events that are to be scored:
NO_FEATURES = 31
MISSPELT = 32

_LIKELY = "it was likely written with another schema, or framed otherwise (see source.registry)"
_REASONS = {
    SKIPPED: ("skipped", "the event is empty"),
    CUT_SHORT: ("cut_short", f"the event ends before its schema does; {_LIKELY}"),
    LEFT_OVER: ("left_over", f"bytes are left after the schema's last field; {_LIKELY}"),
    BAD_AVRO: ("bad_avro", f"the event is not valid Avro for the schema; {_LIKELY}"),
    BAD_PROTOBUF: ("bad_protobuf", f"the event is not valid Protobuf for the schema; {_LIKELY}"),
    BAD_JSON: ("bad_json", "the event is not one valid JSON object"),
    BAD_TEXT: ("bad_text", "a string is not valid UTF-8"),
    TOO_LARGE: ("too_large", f"the event is over {MAX_EVENT_BYTES >> 20} MiB"),
    TOO_DEEP: ("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep"),
    TOO_MANY_VALUES: ("too_many_values", f"the event has more than {MAX_VALUES:,} values"),
    TOO_MANY_FEATURES: (
        "too_many_features",
        f"the event gives more than {MAX_FEATURES:,} features (crossed lists multiply)",
    ),
    NO_LABEL: ("no_label", 'the label "{field}" is missing'),
    BAD_LABEL: (
        "bad_label",
        'the label "{field}" is neither the positive nor the negative value; '
        "check label.positive and model.loss",
    ),
    NOT_A_COUNT: ("not_a_count", 'the label "{field}" is below 0, so it is no count'),
    BAD_EXPOSURE: ("bad_exposure", 'the exposure "{field}" is not a number above 0'),
    TOO_MANY_CLASSES: (
        "too_many_classes",
        f'the label "{{field}}" is of a new class; a model has at most {MAX_CLASSES}',
    ),
    BAD_WEIGHT: ("bad_weight", 'the weight "{field}" is not a number from 0 to 1e9'),
    NOT_A_NUMBER: ("not_a_number", '"{field}" is not a number'),
    UNCLEAR_DATE: (
        "unclear_date",
        '"{field}" may start with the day or the month; write it as 2024-01-31, '
        'or give the field "dmy" or "mdy" under [features.time_format]',
    ),
    UNCLEAR_UNIT: (
        "unclear_unit",
        '"{field}" is too small a number for a time since 1970; write it as 2024-01-31, '
        'or give the field "days", "spreadsheet" or "s" under [features.time_format]',
    ),
    NO_FEATURES: ("no_features", "the event has none of the model's fields"),
    MISSPELT: ("misspelt", "the event spells a field otherwise than the model does"),
    NOT_A_TIME: ("not_a_time", '"{field}" is neither a date nor a time since 1970'),
    NOT_FINITE: ("not_finite", "learning the event would make a weight infinite; lower the rate"),
    OUT_OF_REACH: (
        "out_of_reach",
        '"{field}" is over 10,000 times its usual spread from its mean; '
        "list it as numeric, not linear, to learn from such values",
    ),
    FRAMED: (
        "framed",
        'the event is framed for a schema registry: set source.registry = "URL" '
        '(or source.framing = "bare", if it only looks so)',
    ),
    NOT_FRAMED: (
        "not_framed",
        "the event does not start with a schema id; if it is bare, "
        "set source.schema, and neither source.registry nor source.framing",
    ),
    UNKNOWN_SCHEMA: (
        "unknown_schema",
        "the registry has no schema with the event's id; "
        "it was likely written for another registry, or with no frame",
    ),
    UNUSABLE_SCHEMA: (
        "unusable_schema",
        "the registry's schema for the event is not valid, or not of source.format",
    ),
    UNKNOWN_FINGERPRINT: (
        "unknown_fingerprint",
        "the event is single-object Avro of another schema; list that one in source.schema too, "
        'and set source.framing = "single-object"',
    ),
    JSON_FOR_AVRO: ("json_for_avro", 'the event looks like JSON; set source.format = "json"'),
    AVRO_FOR_JSON: (
        "avro_for_json",
        'the event looks framed; set source.format = "avro" or "protobuf", and a registry',
    ),
}
REJECT_NAMES = tuple(name for code, (name, _) in _REASONS.items() if SKIPPED < code < NO_FEATURES)


def reason_name(code: int) -> str:
    return _REASONS[code][0]


def reason_text(code: int, field: str) -> str:
    return _REASONS[code][1].format(field=field)
