"""Public data streams: CSV files whose label is `y`, each with the config that `init` infers."""

import secrets
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import tomli_w
from msgspec.structs import replace

from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.sampling import sample_events
from streamgrad.config import Config, Files
from streamgrad.events.spool import join_cells, select
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.files.file_stream import FileStream
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Outcomes
from streamgrad.training.online.rounds import Rounds
from testbed.learning import as_slice, score_cells
from testbed.pipeline import Pipeline


class Stream:
    def __init__(self, path: Path, **model):
        self.path, self.name = path, path.name.split(".")[0]
        found = infer_config(sample_events([str(path)], Files()), "y")
        self.config = Config(
            label=found.label, features=found.features, model=replace(found.model, **model)
        )
        slices = staged(FileStream([str(path)]), Spec.of(self.config), labelled=True)
        self.cells = join_cells([select(s.cells, np.arange(len(s.rows))) for s in slices])
        self.rows, self.kind = len(self.cells.status), Spec.of(self.config).label_kind
        self.labels = pd.read_csv(path, usecols=["y"])["y"].to_numpy(float)

    def tenths(self):
        """Those of the second half, as ranges of rows."""
        return pairwise(self.rows * tenth // 10 for tenth in range(5, 11))

    def loss(self, costs):
        """Their mean; for a quantity, its root."""
        return float(np.mean(costs) ** (0.5 if self.kind == "quantity" else 1))

    def costs_of(self, labels, predictions):
        outcomes = Outcomes(labels, predictions, *np.ones((2, len(labels))))
        return LOSSES[self.config.model.loss].costs(outcomes, None)

    def learn(self, rows, workers=1, **model):
        config = replace(self.config, model=replace(self.config.model, **model))
        rounds = Rounds(config, workers)
        rounds.learn(as_slice(select(self.cells, rows)))
        return rounds.finish()

    def score(self, state, rows):
        """The model's costs and predictions for these rows."""
        outcomes = score_cells(state, select(self.cells, rows), labelled=True)
        return state.loss.costs(outcomes, state.link), outcomes.predictions


def find_streams(folder: Path, names=()):
    paths = sorted(
        path for path in folder.glob("*.csv*") if not names or path.name.split(".")[0] in names
    )
    if not paths:
        raise SystemExit(f"{folder} holds no such CSV file")
    return map(Stream, paths)


def as_json(frame):
    return frame.to_json(orient="records", lines=True).encode().splitlines()


def json_pipeline(stream, broker, folder):
    """A new pipeline with the stream's config, for events in JSON."""
    pipeline = Pipeline(f"{stream.name}-{secrets.token_hex(4)}", broker, folder)
    tables = msgspec.to_builtins(stream.config)
    tables = {
        name: {k: v for k, v in tables[name].items() if v not in (None, ())}
        for name in ("label", "features", "model")
    }
    source = {"topic": pipeline.name, "format": "json"}
    place = {"name": pipeline.name, "kafka": {"bootstrap.servers": broker}, "source": source}
    pipeline.config_path.write_text(tomli_w.dumps(place | tables))
    return pipeline
