"""The TOML config: frozen, and checked at start-up."""

import json
import logging
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streamgrad.config.computed import Computed
from streamgrad.config.features import MAX_FIELDS, Features
from streamgrad.config.files import Files
from streamgrad.config.join import Join
from streamgrad.config.label import Label, LabelValue
from streamgrad.config.model import LABEL_KINDS, Learning, usual_loss
from streamgrad.config.names import KafkaNames
from streamgrad.config.section import Names, Section, expand_variables
from streamgrad.config.serve import Serve
from streamgrad.config.source import Source, is_inline_schema
from streamgrad.config.sync import Sync
from streamgrad.config.windows import Window
from streamgrad.errors import ConfigError, listed, near_match

__all__ = [
    "MAX_FIELDS",
    "Config",
    "Features",
    "Files",
    "Join",
    "Label",
    "LabelValue",
    "Learning",
    "Serve",
    "Source",
    "Sync",
    "Window",
    "load_config",
    "parse_config",
]

log = logging.getLogger(__name__)


class Config(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")] = "streamgrad"
    kafka: dict[str, str | int | float | bool] = msgspec.field(default_factory=dict)
    source: Source | None = None
    files: Files = Files()
    label: Label
    derived: dict[str, str] = msgspec.field(default_factory=dict)
    windows: dict[str, Window] = msgspec.field(default_factory=dict)
    features: Features
    model: Learning = Learning()
    sync: Sync = Sync()
    serve: Serve = Serve()
    join: Join | None = None

    def __post_init__(self) -> None:
        if self.label.field in self.features.fields:
            raise ValueError(f'the label "{self.label.field}" is also listed under [features]')
        computed, label = Computed(self.derived, self.windows), self.label
        computed.check(label, self.features)
        sources = computed.raw([*self.derived, *self.windows])
        read = (*self.features.fields, *label.fields, *sources)
        self.features.check_spellings(read, (*sources, *filter(None, [label.time])))
        if LABEL_KINDS[self.model.loss] == "classes":
            for name in (name for name, w in self.windows.items() if w.of == label.field):
                raise ValueError(f"windows.{name} adds up the label, whose classes are no numbers")
        if LABEL_KINDS[self.model.loss] != "binary":
            for key in self.label.binary_keys:
                raise ValueError(f'label.{key} needs model.loss = "{usual_loss("binary")}"')
        if self.label.exposure and LABEL_KINDS[self.model.loss] != "count":
            raise ValueError(f'label.exposure needs model.loss = "{usual_loss("count")}"')

    @property
    def names(self) -> KafkaNames:
        return KafkaNames.of(self.name, self.join, self.source.topics[0] if self.source else None)

    @property
    def used(self) -> Names:
        """Every field that the model needs, computed or not."""
        return Computed(self.derived, self.windows).behind(
            [*self.features.fields, *self.label.fields]
        )

    @property
    def logs_sightings(self) -> bool:
        """Whether events are counted in windows as they are scored, before they have labels."""
        return self.join is not None and not self.windows.keys().isdisjoint(self.used)

    @property
    def learned_topics(self) -> Names:
        """What workers read."""
        return (*self.require_source().topics, *[self.names.seen_topic] * self.logs_sightings)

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
        return self.require_source().avro_schema()


def load_config(path: str | Path) -> Config:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(
            f"cannot read the config {path}: {error.strerror}; `streamgrad init` writes one"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; -c takes a TOML config") from None
    config = parse_config(text, place=str(path), folder=Path(path).parent)
    if unused := sorted({*config.derived, *config.windows} - set(config.used)):
        log.warning("%s defines %s, which [features] does not list", path, listed(unused))
    return config


def parse_config(text: str, place: str = "config", folder: Path = Path()) -> Config:
    """Parse TOML. Relative paths in it are taken from `folder`."""
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{place} is not valid TOML: {error}") from None
    if isinstance(tables.get("kafka"), dict):
        tables["kafka"] = _flatten(tables["kafka"])
    source = tables.get("source")
    schema = source.get("schema") if isinstance(source, dict) else None
    if isinstance(schema, str) and not is_inline_schema(schema):
        tables["source"]["schema"] = str(folder / schema)
    if isinstance(source, dict) and isinstance(source.get("registry"), dict):
        source["registry"] = _flatten(source["registry"])
    model = tables.get("model")
    if isinstance(model, dict) and isinstance(model.get("start_from"), str):
        model["start_from"] = str(folder / model["start_from"])
    windows = tables.get("windows")
    for name, window in windows.items() if isinstance(windows, dict) else ():
        try:
            msgspec.convert(window, Window)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{place}: windows.{name}: {_explain(str(error), Window)}") from None
    try:
        return msgspec.convert(tables, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: {_explain(str(error))}") from None


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Undo TOML's nesting of a dotted key that was left unquoted."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if type(value) is dict else {prefix + key: value}
    return flat


def _explain(message: str, table: type = Config) -> str:
    """Reword a msgspec message in the config's own terms."""
    cause, _, at = message.partition(" - at `$.")
    key = at.rstrip("`")
    expected: Any = msgspec.inspect.type_info(table)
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
