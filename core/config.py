"""The TOML config: frozen, and checked at start-up."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamgrad.errors import ConfigError, near_match

MAX_FIELDS = 10_000

Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Names = tuple[str, ...]
LabelValue = str | int | float | bool


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config."""


class Source(Section, frozen=True, kw_only=True):
    topic: str
    format: Literal["avro", "json"] = "avro"
    schema: str | None = None  # a path, or the schema's own JSON


class Files(Section, frozen=True, kw_only=True):
    """What cannot be told from a delimited file itself."""

    names: Names = ()
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


class Label(Section, frozen=True, kw_only=True):
    field: str
    positive: LabelValue | tuple[LabelValue, ...] = ()
    negative: LabelValue | tuple[LabelValue, ...] = ()
    weight: str | None = None
    negatives_kept: Annotated[float, Meta(gt=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if self.negative != () and self.positive == ():
            raise ValueError("negative is named, so name positive too")


class Features(Section, frozen=True, kw_only=True):
    numeric: Names = ()
    linear: Names = ()
    categorical: Names = ()
    text: Names = ()
    time: Names = ()
    crosses: tuple[Annotated[Names, Meta(min_length=2, max_length=4)], ...] = ()
    overlaps: tuple[tuple[str, str], ...] = ()
    ngrams: Annotated[int, Meta(ge=1, le=4)] = 1

    def __post_init__(self) -> None:
        for kind in ("numeric", "linear", "categorical", "text", "time", "crosses", "overlaps"):
            listed = getattr(self, kind)
            if len(set(listed)) < len(listed):
                twice = next(name for name in listed if listed.count(name) > 1)
                raise ValueError(f"{kind} lists {json.dumps(twice)} twice")
        if both := set(self.numeric) & set(self.linear):
            raise ValueError(f'"{min(both)}" is both numeric and linear; keep one')
        if not self.fields:
            raise ValueError("no field is listed; name at least one")
        if len(self.fields) + len(self.crosses) + len(self.overlaps) > MAX_FIELDS:
            raise ValueError(f"more than {MAX_FIELDS:,} fields and crosses are listed")

    @property
    def fields(self) -> Names:
        """Every field that a feature reads, once each."""
        combined = [name for names in self.crosses + self.overlaps for name in names]
        plain = self.numeric + self.linear + self.categorical + self.text + self.time
        return tuple(dict.fromkeys([*plain, *combined]))


class Learning(Section, frozen=True, kw_only=True):
    """The [model] table."""

    loss: Literal["logistic", "squared"] = "logistic"
    bits: Annotated[int, Meta(ge=8, le=26)] = 22
    scaling: bool = True
    l1: NonNegative = 0.0
    l2: NonNegative = 0.0
    merge: Literal["weighted", "mean"] = "weighted"
    schedule: Literal["adaptive", "constant", "decay"] = "adaptive"
    rate: Positive | None = None
    c1: Positive | None = None
    c2: Positive | None = None
    batch_size: Annotated[int, Meta(ge=1, le=100_000)] = 1

    def __post_init__(self) -> None:
        if self.schedule == "constant" and self.rate is None:
            raise ValueError('schedule = "constant" needs a rate')
        if self.schedule == "decay" and (None in (self.c1, self.c2) or self.rate is not None):
            raise ValueError('schedule = "decay" takes c1 and c2, and no rate')
        if self.schedule != "decay" and (self.c1, self.c2) != (None, None):
            raise ValueError('c1 and c2 need schedule = "decay"')


class Sync(Section, frozen=True, kw_only=True):
    interval_s: Annotated[float, Meta(gt=0, le=60)] = 1.0
    warmup_s: Positive = 3.0
    snapshot_s: Positive = 600.0
    snapshots_kept: Annotated[int, Meta(ge=2, le=1000)] = 3


class Config(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")] = "streamgrad"
    kafka: dict[str, str | int | float | bool] = {}
    source: Source | None = None
    files: Files = Files()
    label: Label
    features: Features
    model: Learning = Learning()
    sync: Sync = Sync()

    def __post_init__(self) -> None:
        if self.label.field in self.features.fields:
            raise ValueError(f'the label "{self.label.field}" is also listed under [features]')
        if self.model.loss == "squared" and self.label.positive != ():
            raise ValueError('label.positive needs model.loss = "logistic"')
        if self.model.loss == "squared" and self.label.negatives_kept != 1:
            raise ValueError('label.negatives_kept needs model.loss = "logistic"')

    def require_source(self) -> Source:
        if self.source is None:
            raise ConfigError('the config has no [source]; add one with topic = "..."')
        return self.source

    def kafka_properties(self) -> dict[str, Any]:
        """The [kafka] table with ${VAR} expanded: late, so that work on files needs no secrets."""
        if "bootstrap.servers" not in self.kafka:
            raise ConfigError('the config names no broker; set "bootstrap.servers" under [kafka]')
        return {
            key: expand_variables(value, f"kafka.{key}") if isinstance(value, str) else value
            for key, value in self.kafka.items()
        }

    def avro_schema(self) -> Any:
        """The source's schema, as JSON values."""
        schema = self.require_source().schema
        if schema is None:
            raise ConfigError('Avro events need source.schema = "FILE.avsc"')
        place = "source.schema" if _is_inline(schema) else schema
        try:
            return json.loads(schema if _is_inline(schema) else Path(schema).read_bytes())
        except OSError as error:
            raise ConfigError(f"source.schema: cannot read {schema}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{place} is not valid JSON: {error}") from None


def expand_variables(text: str, place: str) -> str:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"{place} uses ${{{match[1]}}}, which is not set in the environment")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", look_up, text)


def load_config(path: str | Path) -> Config:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(
            f"cannot read the config {path}: {error.strerror}; `streamgrad init` writes one"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; -c takes a TOML config") from None
    return parse_config(text, place=str(path), folder=Path(path).parent)


def parse_config(text: str, place: str = "config", folder: Path = Path()) -> Config:
    """Parse TOML. A relative schema path is taken from `folder`."""
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{place} is not valid TOML: {error}") from None
    if isinstance(tables.get("kafka"), dict):
        tables["kafka"] = _flatten(tables["kafka"])
    source = tables.get("source")
    schema = source.get("schema") if isinstance(source, dict) else None
    if isinstance(schema, str) and not _is_inline(schema):
        tables["source"]["schema"] = str(folder / schema)
    try:
        return msgspec.convert(tables, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: {_explain(str(error))}") from None


def _is_inline(schema: str) -> bool:
    return schema.lstrip().startswith(("{", "["))


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Undo TOML's nesting of a dotted key that was left unquoted."""
    flat = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if type(value) is dict else {prefix + key: value}
    return flat


def _explain(message: str) -> str:
    """Reword a msgspec message in the config's own terms."""
    cause, _, at = message.partition(" - at `$.")
    key = at.rstrip("`")
    expected: Any = msgspec.inspect.type_info(Config)
    for part in filter(None, key.split(".")):
        inner = {field.name: field.type for field in getattr(expected, "fields", ())}.get(part)
        expected = getattr(inner, "types", [inner])[0]
    if unknown := re.match(r"Object contains unknown field `(.*)`", cause):
        known = [field.name for field in expected.fields]
        hint = near_match(unknown[1], known) or f"; the keys are {', '.join(known)}"
        cause = f'unknown key "{unknown[1]}"{hint}'
    elif missing := re.match(r"Object missing required field `(.*)`", cause):
        cause = f'"{missing[1]}" is missing; add it'
    elif hasattr(expected, "values"):
        cause = f"use one of {', '.join(map(json.dumps, expected.values))}"
    return f"{key}: {cause}" if key else cause
