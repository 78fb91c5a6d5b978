"""What the classifier and the regressor share."""

import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from streamgrad.api import Model
from streamgrad.autoconfig.known_labels import KnownLabel
from streamgrad.codecs.json.encoder import JSON_ENCODER
from streamgrad.config import Config
from streamgrad.config.model import LABEL_KINDS
from streamgrad.errors import ConfigError, DataError, listed
from streamgrad.estimators.configs import Given, given_config, inferred_config, with_settings
from streamgrad.estimators.ecosystem import Base, ConversionWarning, NotFitted
from streamgrad.estimators.inputs import BadInput, Examples, as_column
from streamgrad.files.in_memory import DictStream
from streamgrad.jit import Array
from streamgrad.model.file import read_state, save_state, write_state
from streamgrad.model.state import ModelState
from streamgrad.reports import findings
from streamgrad.reports.findings import Report
from streamgrad.training.fitting import fit_model
from streamgrad.training.online.continual import Continual
from streamgrad.training.online.passes import Passes
from streamgrad.training.selection.curve import curve_report
from streamgrad.training.selection.holdout import Splitting, open_holdout
from streamgrad.training.solver import Solver

WEIGHT_FIELD = "_sample_weight"
_SETTINGS = ("family", "loss", "quantile", "bits", "l1", "l2")
_SOLVERS = ("sgd", "lbfgs", "gd", "exact")
_EVENTS_TO_INFER_FROM = 1024  # by `learn_one`, which starts over each time that they double
_FEW_EVENTS, _DRAFT_BITS = 32, 15
_MOST_WAITING, _MOST_UNSEEN = 2000, 200  # events: to be learned together; by `predict_one`


class Estimator(Base):  # type: ignore[misc, valid-type]
    _supervised = True  # for River
    _kinds: tuple[str, ...]
    _model: Model | None = None
    _continual: Continual | None = None
    _status: dict[str, Any] | None = None
    _waiting: list[Any] | None = None  # of `learn_one`, as JSON
    _firsts: list[tuple[Any, ...]] | None = None  # its events, while the features may change
    _is_draft, _seen = False, 0

    def __init__(
        self,
        config: Given = None,
        *,
        family: str | None = None,
        loss: str | None = None,
        quantile: float | None = None,
        bits: int | None = None,
        l1: float | None = None,
        l2: float | None = None,
        solver: str = "sgd",
        workers: int | None = None,
        passes: int = 1,
        shuffle: bool | None = None,
        random_state: int = 0,
    ) -> None:
        self.config, self.family, self.loss, self.quantile = config, family, loss, quantile
        self.bits, self.l1, self.l2, self.solver, self.workers = bits, l1, l2, solver, workers
        self.passes, self.shuffle, self.random_state = passes, shuffle, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """As `train` does. `y` is the labels, or the name of their column; a config has that."""
        self._forget()
        examples = self._begin(X, y, sample_weight)
        passes = Passes(self.passes, self.shuffle, self.random_state or 0)
        state, self._status = fit_model(self.config_, examples.stream(), self._solver(), passes)
        self._model = Model(state)
        return self

    def save(self, path: str | Path) -> None:
        """A file like any that `train` writes."""
        save_state(self._portable(), path)

    def evaluate(self, X: Any, y: Any = None, by: str | Sequence[str] = ()) -> Report:
        state, examples = self._portable(), self._examples(X)
        if y is not None and not isinstance(y, str):
            examples.put(state.spec.label.field, as_column(y, "y"))
        return findings.evaluation(state, examples.stream(), [by] if isinstance(by, str) else by)

    def inspect(self, top: int = 20) -> Report:
        return self.model_.inspect(top)

    def cost_curve(self) -> Report:
        return findings.cost_curve(self.model_.state, self._status)

    def learning_curve(
        self, X: Any, y: Any = None, points: int = 8, by_time: bool = False
    ) -> Report:
        """Whether more data would help, as `curve` says. This estimator stays as it is."""
        other = type(self).__new__(type(self))
        other.__dict__.update(self.__dict__)
        other._forget()
        stream, splitting = other._begin(X, y, None).stream(), Splitting(by_time=by_time)
        with open_holdout(other.config_, stream, splitting) as holdout:
            return curve_report(holdout, other.config_, self._solver(), points, None)

    @property
    def model_(self) -> Model:
        """For `explain`, `rank` and the like."""
        if self._is_draft:
            self._learn_firsts(is_draft=False)
        self._learn_waiting()
        if self._model is None:
            raise NotFitted(f"this {type(self).__name__} is not fitted yet; call fit")
        return self._model

    def learn_one(self, x: Mapping[str, Any], y: Any, w: float = 1.0) -> None:
        self._seen += 1
        if (self._model is None or self._firsts is not None) and self._starts_over(x, y, w):
            return
        self._note_class(y)
        label, event = self.config_.label, {**x}
        event[label.field] = y
        if w != 1 or label.weight == WEIGHT_FIELD:
            event[label.weight or self._weigh()] = w
        waiting = self._waiting = self._waiting or []
        waiting.append(JSON_ENCODER.encode(event))
        if len(waiting) >= _MOST_WAITING:
            self._learn_waiting()

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        file = io.BytesIO()
        if self._model:
            write_state(self._portable(), file)
        kept = {key: value for key, value in vars(self).items() if key != "_continual"}
        return kept | ({"_model": file.getvalue()} if self._model else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if stored := state.get("_model"):
            self._model = Model(read_state(io.BytesIO(stored), "the pickle"))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        lines = [type(self).__name__ + (", not fitted yet" if self._model is None else "")]
        if self._model:
            status, spec = self.cost_curve(), self._model.state.spec
            lines[0] += f": {spec.family}, {spec.loss} loss, {status['learned']:,} rows"
            lines += [f"Reads {listed(spec.inputs, 12)}.", status["advice"]]
        return {
            "text/plain": (text := "\n".join(lines)),
            "text/html": f"<pre>{html.escape(text)}</pre>",
        }

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]

    def _known(self, labels: Array, classes: Any) -> KnownLabel:
        raise NotImplementedError

    def _is_new_class(self, label: Any) -> bool:
        return False

    def _note_class(self, label: Any) -> None:
        pass

    def _solver(self) -> Solver:
        if self.solver not in _SOLVERS or self.passes < 1 or (self.workers or 1) < 1:
            raise ConfigError(f"solver is one of {listed(_SOLVERS)}; passes and workers are over 0")
        return Solver(self.solver, self.workers)

    def _forget(self) -> None:
        own = ("_model", "_continual", "_status", "_waiting", "_firsts", "_columns", "_is_draft")
        for name in [name for name in vars(self) if name in own or name.endswith("_")]:
            delattr(self, name)

    def _begin(self, X: Any, y: Any, weights: Any, classes: Any = None) -> Examples:
        """Settle the config."""
        given, examples = given_config(self.config), Examples(X)
        if not len(examples):
            raise BadInput("X has no rows")
        if y is None and given is None:
            raise BadInput("fit requires y to be passed, but the target y is None")
        named = y if isinstance(y, str) else getattr(y, "name", None)
        label = given.label.field if given else named if isinstance(named, str) and named else "y"
        is_in_x = y is None or isinstance(y, str)
        while not (given or is_in_x) and label in (examples.columns or ()):
            label += "_"
        self._columns = examples.columns and [name for name in examples.columns if name != label]
        if self._columns:
            self.n_features_in_ = len(self._columns)
        if self._columns and not examples.is_array:
            self.feature_names_in_ = np.array(self._columns, object)
        labels = as_column(examples.column(y or label) if is_in_x else y, "y", ConversionWarning)
        known = self._known(labels, classes)
        examples.put(label, labels)
        config = given or inferred_config(examples, label, known, self.solver)
        self.config_: Config = with_settings(config, {k: getattr(self, k) for k in _SETTINGS})
        if self._is_draft and not self.config_.model.start_from:
            self.config_ = with_settings(self.config_, {"bits": _DRAFT_BITS})
        if LABEL_KINDS[self.config_.model.loss] not in self._kinds:
            raise ConfigError(
                f'a {type(self).__name__} cannot have the loss "{self.config_.model.loss}"'
            )
        return self._weighed(examples, weights)

    def _weigh(self) -> str:
        self._learn_waiting()
        self.config_ = replace(self.config_, label=replace(self.config_.label, weight=WEIGHT_FIELD))
        return WEIGHT_FIELD

    def _weighed(self, examples: Examples, weights: Any) -> Examples:
        field = self.config_.label.weight
        if weights is not None or field == WEIGHT_FIELD:
            column = as_column(
                np.ones(len(examples)) if weights is None else weights, "sample_weight"
            )
            if (column < 0).any() or not column.any():
                raise BadInput("sample weights cannot be negative, nor all zero")
            examples.put(field or self._weigh(), column)
        return examples

    def _examples(self, X: Any) -> Examples:
        examples = Examples(X, columns := getattr(self, "_columns", None))
        if examples.is_array and columns and examples.columns and examples.columns != columns:
            raise BadInput(
                f"X has {len(examples.columns)} features, but {type(self).__name__} is expecting "
                f"{len(columns)} features as input"
            )
        return examples

    def _predictions(self, X: Any) -> Array:
        return self.model_.predict(self._examples(X).stream())

    def _partial_fit(self, X: Any, y: Any, weights: Any, classes: Any = None) -> Self:
        if self._model is None:
            examples = self._begin(X, y, weights, classes)
        else:
            examples, field = self._examples(X), self.model_.state.spec.label.field
            self._firsts = None
            is_in_x = y is None or isinstance(y, str)
            labels = as_column(
                examples.column(y or field) if is_in_x else y, "y", ConversionWarning
            )
            for label in np.unique(labels).tolist() if "binary" in self._kinds else ():
                self._note_class(label)
            examples.put(field, labels)
            examples = self._weighed(examples, weights)
        self._learn(examples.stream())
        return self

    def _learn(self, stream: Any) -> None:
        if self._continual is None or self._continual.config != self.config_:
            seed = self._model.state if self._model else None
            self._continual = Continual(self.config_, self.workers or 1, seed)
        self._continual.learn(stream)
        if self._model is None or self._model.state is not self._continual.model:
            self._model = Model(self._continual.model)
        self._status = None

    def _learn_waiting(self) -> None:
        if waiting := self._waiting:
            self._waiting = []
            self._learn(DictStream.of_json(waiting))

    def _starts_over(self, x: Mapping[str, Any], y: Any, w: float) -> bool:
        """If not, the model in hand is to learn the event."""
        firsts = self._firsts = self._firsts or []
        firsts.append((dict(x), y, w))
        count = len(firsts)
        if self._model and count & (count - 1) and not self._is_new_class(y):
            return False
        if self._model or count < _FEW_EVENTS or not count & (count - 1):
            self._learn_firsts(is_draft=count < _EVENTS_TO_INFER_FROM)
        self._firsts = firsts if count < _EVENTS_TO_INFER_FROM else None
        return True

    def _learn_firsts(self, is_draft: bool) -> None:
        """A draft has a small table, which is quick to make. Few events may give no model."""
        firsts = self._firsts or []
        events, labels, weights = map(list, zip(*firsts, strict=True))
        try:
            self._forget()
            self._is_draft = is_draft
            self._partial_fit(events, labels, weights if set(weights) != {1} else None)
        except DataError:
            self._forget()
            if not is_draft:
                raise
        finally:
            self._firsts = firsts

    def _predict_one(self, x: Mapping[str, Any]) -> Any:
        """None before there is a model. It may lack the last few events of `learn_one`."""
        if self._waiting and len(self._waiting) >= min(self._seen / _MOST_UNSEEN, _MOST_UNSEEN):
            self._learn_waiting()
        return self._model.predict_one(x) if self._model else None

    def _portable(self) -> ModelState:
        """Other events than these have no column of sample weights."""
        state = self.model_.state
        if state.spec.label.weight != WEIGHT_FIELD:
            return state
        snapshot, spec = (
            state.snapshot(),
            replace(state.spec, label=replace(state.spec.label, weight=None)),
        )
        head = replace(snapshot.head, presence=b"")
        return ModelState.from_snapshot(replace(snapshot, spec=spec.to_json(), head=head))
