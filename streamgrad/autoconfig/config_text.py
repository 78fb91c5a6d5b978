"""The commented TOML that `init` prints."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Any

import msgspec
import tomli_w

from streamgrad.autoconfig.infer import Inferred
from streamgrad.config import Files, Source, Window, parse_config
from streamgrad.learners.losses import LOSSES

LINE_WIDTH = 100

_KIND_COMMENTS = {
    "numeric": "Quantities: scaled, and safe from outliers.",
    "categorical": "Names, ids and codes: a weight for each value.",
    "text": "Free text: a weight for each word.",
    "time": "Dates and times.",
    "loose": "Categories whose letter case and way of writing a number do not matter.",
    "truth_values": "Categories in which t, y, yes and on mean true.",
}
_TABLE_COMMENTS = {
    "missing": "what stands for no value, besides an empty one",
    "time_format": "the order of day and month, or the unit of a number",
}
_LABEL_KEYS = ("field", "positive", "negative", "positive_if", "exposure", "filter", "id", "time")


def config_text(
    inferred: Inferred,
    *,
    name: str,
    kafka: Mapping[str, str],
    source: Source,
    schema: Any | None,
    files: Files,
) -> str:
    """Write a config. Raises ConfigError if `name` or `source` could not be loaded from it."""
    label, loss = inferred.label, inferred.model.loss
    features = ["[features]", *_comments(inferred.feature_notes)]
    for kind, comment in _KIND_COMMENTS.items():
        if fields := getattr(inferred.features, kind):
            features += [f"# {comment}", *_settings(**{kind: fields})]
    for key, comment in _TABLE_COMMENTS.items():
        if by_field := getattr(inferred.features, key):
            features += ["", f"[features.{key}]  # {comment}", *_properties(by_field)]
    file_settings = _settings(**{key: getattr(files, key) for key in files.__struct_fields__})
    tables = [
        [f"{_settings(name=name)[0]}  # prefix of the topics and consumer groups"],
        [
            "[label]",
            *_comments(inferred.label_notes),
            *_settings(**{key: getattr(label, key) for key in _LABEL_KEYS}),
        ],
        ["[derived]", *_properties(inferred.derived)] if inferred.derived else [],
        ["[windows]", *starmap(_window, inferred.windows.items())] if inferred.windows else [],
        features,
        [
            "[model]",
            f'{_settings(family=inferred.model.family)[0]}  # or "linear", which is faster',
            f"{_settings(loss=loss)[0]}  # predicts {LOSSES[loss].predicts}",
        ],
        ["[files]", *file_settings] if file_settings else [],
        [
            "[kafka]  # librdkafka properties; ${VAR} is expanded",
            *_properties(kafka),
        ],
        ["[source]", *_settings(topic=source.topic, format=source.format, framing=source.framing)],
    ]
    if schema is not None:
        tables[-1].append(f"schema = '''{_schema_text(schema)}'''")
    elif source.format == "protobuf":
        tables[-1] += _settings(schema=source.schema, message=source.message)
    if isinstance(source.registry, dict):
        tables.append(["[source.registry]", *_properties(source.registry)])
    else:
        tables[-1] += _settings(registry=source.registry)
    text = "\n\n".join("\n".join(lines) for lines in tables if lines) + "\n"
    parse_config(text, place="the new config")
    return text


def _window(name: str, window: Window) -> str:
    settings = ", ".join(_properties(msgspec.to_builtins(window)))
    return f"{_properties({name: 0})[0].removesuffix('0')}{{ {settings} }}"


def _settings(**values: Any) -> list[str]:
    return _properties({key: value for key, value in values.items() if value not in (None, ())})


def _properties(table: Mapping[str, Any]) -> list[str]:
    statements = (tomli_w.dumps({key: value}).split("\n")[:-1] for key, value in table.items())
    return [_printable(line) for lines in statements for line in _on_one_line(lines)]


def _on_one_line(lines: list[str]) -> list[str]:
    """A list, if it fits."""
    if len(lines) == 1:
        return lines
    joined = lines[0] + " ".join(map(str.lstrip, lines[1:-1])).removesuffix(",") + lines[-1]
    return [joined] if len(joined) <= LINE_WIDTH else lines


def _comments(notes: Iterable[str]) -> list[str]:
    return [
        f"# {line}"
        for note in notes
        for line in textwrap.wrap(_printable(note), LINE_WIDTH - 2, break_on_hyphens=False)
    ]


def _printable(text: str) -> str:
    """Escape, as TOML does, whatever could end a line or drive a terminal."""
    return "".join(
        letter
        if letter.isprintable()
        else (rf"\u{ord(letter):04x}" if ord(letter) <= 0xFFFF else rf"\U{ord(letter):08x}")
        for letter in text
    )


def _schema_text(schema: Any) -> str:
    """JSON with one field a line, and no apostrophe to end the TOML string early."""
    if isinstance(schema, dict) and isinstance(schema.get("fields"), list):
        head = json.dumps({key: value for key, value in schema.items() if key != "fields"})
        fields = ",\n".join(f"  {json.dumps(field)}" for field in schema["fields"])
        text = f'{head[:-1]}, "fields": [\n{fields}\n]}}'
    else:
        text = json.dumps(schema)
    return text.replace("'", r"\u0027")
