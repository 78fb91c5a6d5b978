"""What the tests of inference share."""

from random import Random

from streamgrad.api import Model
from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.sampling import sample_events
from streamgrad.config import Config, Files
from streamgrad.files.file_stream import FileStream
from streamgrad.training.online.train import train
from tests.support.files import save


def inferred(*paths, label="y", filter=None, **options):
    paths, files = list(map(str, paths)), Files(**options)
    events = sample_events(paths, files, label, filter)
    found = infer_config(events, label, filter, date_order=files.date_order)
    return Config(label=found.label, features=found.features, model=found.model)


def trained(*paths, **options):
    return Model(train(inferred(*paths, **options), FileStream(list(map(str, paths)))))


def saved(path, rows):
    save(path, rows)
    return path


def by_value(chances, count=2000):
    random = Random(0)
    values = random.choices(list(chances), k=count)
    return [{"v": v, "n": random.random(), "y": int(random.random() < chances[v])} for v in values]


def assert_tells_apart(model, high, low):
    assert model.predict_one(high) > 0.75 and model.predict_one(low) < 0.3
