"""What a model reads and predicts: the part of the config that is fixed for the model's life."""

import json
from typing import Any, Self

import msgspec

from streamgrad.config import Config, Features, Label
from streamgrad.config.model import LABEL_KINDS, LabelKind, LossName
from streamgrad.events.paths import FieldTree
from streamgrad.events.request import FieldRequest
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.readings import Readings
from streamgrad.events.values.times import ORDERS


class Spec(msgspec.Struct, frozen=True, kw_only=True):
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

    @classmethod
    def of(cls, config: Config) -> Self:
        """The config's spec, with lists sorted so that their order in the file does not matter."""
        listed = msgspec.structs.asdict(config.features)
        listed["crosses"] = tuple({tuple(sorted(cross)) for cross in config.features.crosses})
        features = {k: tuple(sorted(v)) if type(v) is tuple else v for k, v in listed.items()}
        missing = sorted(config.features.missing.items())
        features["missing"] = {name: tuple(sorted(values, key=str)) for name, values in missing}
        features["time_format"] = dict(sorted(config.features.time_format.items()))
        return cls(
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

    @property
    def fields(self) -> tuple[str, ...]:
        """Every field to decode; a cell's `field` is a position in this."""
        return tuple(dict.fromkeys([*self.features.fields, *self.label.fields]))

    def tree(self) -> FieldTree:
        return self.request().tree

    def readings(self) -> Readings:
        classes = [self.label.field] if self.has_classes else []
        return readings_of(self.fields, self.features, self.as_stored, also_loose=classes)

    def request(self, labelled: bool = True) -> FieldRequest:
        """Events that are only to be scored must each have some of the features."""
        formats = {name: self.features.time_format.get(name) for name in self.time_fields}
        return FieldRequest(
            fields=self.fields,
            features=len(self.features.fields),
            as_stored=self.as_stored,
            checks_names=not labelled,
            optional=self.optional_fields(labelled),
            verbatim=self.worded_fields,
            row_path=self.label.row_path,
            date_orders={name: kind if kind in ORDERS else None for name, kind in formats.items()},
        )

    def optional_fields(self, labelled: bool = True) -> set[str]:
        """The fields that a file or a schema may lack."""
        optional = {self.label.change_field} if labelled else set(self.label.fields)
        return {name for name in optional if name and name not in self.features.fields}

    @property
    def worded_fields(self) -> set[str]:
        """The fields whose spelling counts, so that a file's reader must not respell them."""
        label = self.label
        tests = [*label.conditions, *filter(None, [label.rule])]
        named = [label.id, label.field if label.positive != () or self.has_classes else None]
        named += [test.field for test in tests if not test.is_numeric]
        worded = {*self.features.fields, *filter(None, named)}
        return worded - {*self.numbers, *self.features.time}

    @property
    def time_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*filter(None, [self.label.time]), *self.features.time]))

    @property
    def numbers(self) -> tuple[str, ...]:
        """The fields that are scaled, in the order of the scaling's rows."""
        return self.features.linear + self.features.numeric

    def differences(self, model: "Spec") -> list[str]:
        """How this spec, from a config, differs from a model's."""
        ours, theirs = self._by_key(), model._by_key()
        found = []
        for key, value in ours.items():
            if value == theirs[key]:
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
        }
        return {f"{name}.{k}": v for name, table in tables.items() for k, v in table.items()}
