"""What a model reads and predicts: the part of the config that only a promotion changes."""

import json
from functools import cached_property
from typing import Any, Self

import msgspec
from xxhash import xxh32_hexdigest

from streamgrad.config import Config, Features, Label, Window
from streamgrad.config.computed import Computed
from streamgrad.config.delay import Delay, parse_delay
from streamgrad.config.join import SEEN_FIELD, WINDOWS_FIELD
from streamgrad.config.model import LABEL_KINDS, LabelKind, LossName
from streamgrad.config.section import Names
from streamgrad.config.source import TIMESTAMP_FIELD
from streamgrad.events.paths import ITEMS, FieldTree
from streamgrad.events.request import FieldRequest
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.readings import Readings
from streamgrad.events.values.times import ORDERS


class Spec(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    label: Label
    features: Features
    family: str = "linear"
    loss: LossName
    quantile: float | None = None
    bits: int
    scaling: bool
    # A model that began in format 1 learned UUIDs, wrappers and the like as they were stored.
    as_stored: bool = False
    # Whether each `numeric` value also has a weight of its own, which takes tuned rates.
    fine_values: bool = False
    derived: dict[str, str] = {}
    windows: dict[str, Window] = {}
    window_keys: int = 0
    window_delay: Delay = Delay(0.0)  # until a label counts in a window

    @classmethod
    def of(cls, config: Config) -> Self:
        """The config's spec, with lists sorted so that their order in the file does not matter."""
        listed = msgspec.structs.asdict(config.features)
        listed["crosses"] = tuple({tuple(sorted(cross)) for cross in config.features.crosses})
        features = {k: tuple(sorted(v)) if type(v) is tuple else v for k, v in listed.items()}
        missing = sorted(config.features.missing.items())
        features["missing"] = {name: tuple(sorted(values, key=str)) for name, values in missing}
        features["time_format"] = dict(sorted(config.features.time_format.items()))
        used = sorted(config.used)
        windows = {name: config.windows[name] for name in used if name in config.windows}
        outcomes = Computed(config.derived, windows).outcome_fields(config.label, config.features)
        waits = any(window.of in outcomes for window in windows.values())
        return cls(
            derived={name: config.derived[name] for name in used if name in config.derived},
            windows=windows,
            window_keys=config.model.window_keys if windows else 0,
            window_delay=parse_delay(config.label.delay) if waits else Delay(0.0),
            label=msgspec.structs.replace(config.label, delay=None),
            features=Features(**features),  # type: ignore[arg-type]
            family=config.model.family,
            loss=config.model.loss,
            quantile=config.model.quantile,
            bits=config.model.bits,
            scaling=config.model.scaling,
            fine_values=config.model.tunes_rates,
        )

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @cached_property
    def digest(self) -> str:
        """Equal for specs with no `differences`."""
        return xxh32_hexdigest(msgspec.json.encode(self._by_key(), order="sorted"))

    @property
    def label_kind(self) -> LabelKind:
        return LABEL_KINDS[self.loss]

    @property
    def is_binary(self) -> bool:
        return self.label_kind == "binary"

    @property
    def has_classes(self) -> bool:
        """Whether the label is one of many."""
        return self.label_kind == "classes"

    @cached_property
    def computed(self) -> Computed:
        return Computed(self.derived, self.windows)

    @cached_property
    def inputs(self) -> Names:
        """The fields of an event that its prediction goes by."""
        return self.computed.raw(self.features.fields, counting=False)

    @cached_property
    def decoded_fields(self) -> Names:
        times = [self.window_time] if self.windows else []
        needed = self.computed.raw([*self.features.fields, *self.label.fields, *times])
        return tuple(dict.fromkeys([*self.inputs, *needed, *self._own_fields]))

    @cached_property
    def fields(self) -> Names:
        """A cell's `field` is a position in this."""
        return (*self.decoded_fields, *self.derived, *self.windows)

    @property
    def window_time(self) -> str:
        return self.label.time or TIMESTAMP_FIELD

    @cached_property
    def logged_windows(self) -> dict[str, str]:
        """Each window's key in a logged decision. Another definition gets another key."""
        keys = {}
        for name, window in self.windows.items():
            sources = [self.derived.get(source) for source in self.computed.behind([name])]
            digest = xxh32_hexdigest(msgspec.json.encode([window, sources]))
            keys[name] = f"{name.replace('.', '_')}_{digest[:6]}"
        return keys

    @cached_property
    def _own_fields(self) -> Names:
        """What decoders and servers add to events."""
        nodes = self.computed.nodes(self.derived)
        items = [node.arguments[0].text + ITEMS for node in nodes if node.kind == "len"]
        logged = [f"{WINDOWS_FIELD}.{key}" for key in self.logged_windows.values()]
        return (*items, *logged, *[SEEN_FIELD] * bool(logged))

    def tree(self) -> FieldTree:
        return self.request().tree

    def readings(self) -> Readings:
        classes = [self.label.field] if self.has_classes else []
        return readings_of(self.fields, self.features, self.as_stored, also_loose=classes)

    def request(self, labelled: bool = True) -> FieldRequest:
        """Events that are only to be scored must each have some of the features."""
        formats = {name: self.features.time_format.get(name) for name in self.time_fields}
        return FieldRequest(
            fields=self.decoded_fields,
            features=len(self.inputs),
            as_stored=self.as_stored,
            checks_names=not labelled,
            optional=self.optional_fields(labelled),
            verbatim=self.worded_fields,
            row_path=self.label.row_path,
            date_orders={name: kind if kind in ORDERS else None for name, kind in formats.items()},
        )

    def optional_fields(self, labelled: bool = True) -> set[str]:
        """The fields that a file or a schema may lack."""
        optional = {self.label.change_field or "", *self._own_fields}
        lacking = optional.intersection(self.decoded_fields) if labelled else self.decoded_fields
        return set(lacking) - set(self.inputs)

    @property
    def worded_fields(self) -> set[str]:
        """The fields whose spelling counts, so that a file's reader must not respell them."""
        label = self.label
        tests = [*label.conditions, *filter(None, [label.rule])]
        named = [label.id, label.field if label.positive != () or self.has_classes else None]
        named += [test.field for test in tests if not test.is_numeric]
        named += [key for window in self.windows.values() for key in window.keys]
        for node in self.computed.nodes(self.derived):
            if node.kind == "len" or node.compares_values:
                named += [argument.text for argument in node.arguments if argument.kind == "field"]
        worded = {*self.features.fields, *filter(None, named)}
        return worded - {*self.numbers, *self.features.time}

    @property
    def time_fields(self) -> tuple[str, ...]:
        clocks = (n for n in self.computed.nodes(self.derived) if n.kind in ("hour", "weekday"))
        named = [self.label.time, *self.features.time, *self.features.time_format]
        named += [node.arguments[0].text for node in clocks if node.arguments[0].kind == "field"]
        return tuple(name for name in self.decoded_fields if name in named)

    @property
    def numbers(self) -> tuple[str, ...]:
        """The fields that are scaled, in the order of the scaling's rows."""
        return self.features.linear + self.features.numeric

    def counts_as(self, other: "Spec") -> bool:
        """Whether the two fill their windows' tables alike."""
        return all(
            getattr(self, key) == getattr(other, key)
            for key in ("logged_windows", "window_keys", "window_delay")
        )

    def differences(self, model: "Spec") -> list[str]:
        """How this spec, from a config, differs from a model's."""
        ours, theirs = self._by_key(), model._by_key()
        found = []
        for key in ours | theirs:
            if (value := ours.get(key)) == theirs.setdefault(key, None):
                continue
            if key.startswith("features.") and isinstance(value, tuple):
                added = [json.dumps(name) for name in value if name not in theirs[key]]
                dropped = [json.dumps(name) for name in theirs[key] if name not in value]
                found += [f"{key} adds {', '.join(added)}"] if added else []
                found += [f"{key} lacks {', '.join(dropped)}"] if dropped else []
            else:
                found.append(f"{key} is {json.dumps(value)}, not {json.dumps(theirs[key])}")
        return found

    def _by_key(self) -> dict[str, Any]:
        model = {
            key: getattr(self, key) for key in ("family", "loss", "quantile", "bits", "scaling")
        }
        tables = {
            "label": msgspec.structs.asdict(self.label),
            "features": msgspec.structs.asdict(self.features),
            "model": model,
            "derived": self.derived,
            "windows": msgspec.to_builtins(self.windows),
        }
        if self.windows:
            tables["windows"] |= {"(model.window_keys)": self.window_keys}
            tables["windows"] |= {"(label.delay)": self.window_delay[:2]}
        return {f"{name}.{k}": v for name, table in tables.items() for k, v in table.items()}
