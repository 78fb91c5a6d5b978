"""Public data streams: CSV files whose label is `y`, each with the config that `init` infers."""

import secrets
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import tomli_w
from msgspec.structs import replace

from streamgrad.api import Model
from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.sampling import sample_events
from streamgrad.config import Config, Files
from streamgrad.events.spool import join_cells, select
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.files.file_stream import FileStream
from streamgrad.training.online.rounds import Rounds
from testbed.learning import as_slice, score_cells
from testbed.pipeline import Pipeline


class Stream:
    def __init__(self, path: Path):
        self.path, self.name = path, path.name.split(".")[0]
        found = infer_config(sample_events([str(path)], Files()), "y")
        self.config = Config(label=found.label, features=found.features, model=found.model)
        self.is_logistic = found.model.loss == "logistic"
        slices = staged(FileStream([str(path)]), Spec.of(self.config), labelled=True)
        self.cells = join_cells([select(s.cells, np.arange(len(s.rows))) for s in slices])
        self.rows = len(self.cells.status)
        self.labels = pd.read_csv(path, usecols=["y"])["y"].to_numpy(float)

    def tenths(self):
        """Those of the second half, as ranges of rows."""
        return pairwise(self.rows * tenth // 10 for tenth in range(5, 11))

    def loss(self, labels, predictions):
        """Log loss, or the root of the mean squared error."""
        if not self.is_logistic:
            return float(np.sqrt(np.mean((predictions - labels) ** 2)))
        return float(
            -np.log(np.where(labels == 1, predictions, 1 - predictions).clip(1e-15)).mean()
        )

    def learn(self, rows, workers=1, **model):
        config = replace(self.config, model=replace(self.config.model, **model))
        rounds = Rounds(config, workers)
        rounds.learn(as_slice(select(self.cells, rows)))
        return Model(rounds.finish())

    def score(self, model, rows):
        """The labels of these rows, and the model's predictions for them."""
        return score_cells(model.state, select(self.cells, rows), labelled=True)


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
