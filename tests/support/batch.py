"""Batch fits of Python dicts, in this process."""

import numpy as np
from scipy import sparse

from streamgrad.api import Model
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.features.featurize import Featurizer
from streamgrad.features.spec import Spec
from streamgrad.training.batch.problem import open_problem
from streamgrad.training.solver import Solver
from testbed.learning import make_config, rows_of, slices_of

MIXED = {"linear": ["size"], "numeric": ["price"], "categorical": ["shop", "tags"]}


def mixed_events(count, loss, seed=0):
    """A weight `w`, gaps, and a list that may hold a value twice."""
    random = np.random.default_rng(seed)
    sizes, prices = random.normal(50, 9, count), random.lognormal(3, 1, count)
    shops, tags = random.zipf(1.5, count) % 60, random.integers(6, size=(count, 2))
    truth = (sizes - 50) / 9 - np.log(prices) + 3 + np.sin(shops) + 0.3 * np.cos(tags).sum(axis=1)
    noisy = truth + random.logistic(size=count)
    return rows_of(
        size=sizes,
        price=np.where(random.random(count) < 0.1, None, prices),
        shop=shops,
        tags=tags,
        w=random.uniform(0.2, 3, count),
        y=(noisy > 0).astype(int) if loss == "logistic" else 2000 + 10 * noisy,
    )


def mixed_config(loss, l2=1e-3, **model):
    return make_config({"weight": "w"}, {"loss": loss, "l2": l2} | model, **MIXED)


def problem_of(config, events, solver, **options):
    spec = Spec.of(config)
    return open_problem(spec, slices_of(spec, events, 100), Solver(solver, **options))


class Solved:
    def __init__(self, config, events, solver, **options):
        with problem_of(config, events, solver, **options) as problem:
            self.solution = problem.solve(config.model)
            self.state = problem.model(self.solution)
            self.status = problem.status(self.state, self.solution)
        self.model = Model(self.state)


def design_matrix(model, events):
    """The features that the model sees, with a column for each weight of its table."""
    featurizer = Featurizer(model.state.spec)
    cells = JsonDecoder(featurizer.tree).decode(encode_json(events))
    parts = [
        sparse.csr_array(
            (rows.values[: rows.bounds[-1]], rows.indices[: rows.bounds[-1]], rows.bounds),
            (len(rows.status), len(model.state.feature_weights)),
        )
        for rows in featurizer.all_rows(cells, model.state.scaling, labelled=True)
    ]
    return sparse.vstack(parts).tocsc()


def column(events, name):
    return np.array([event[name] for event in events])
