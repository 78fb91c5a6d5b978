"""A model whose weights count events, so that a check need not trust the product's counters.

At a tiny constant rate every prediction stays one half, and each event with the label 1 adds the
same step to the weight of each of its categories.
"""

import numpy as np

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import read_scaling

RATE = 2.0**-40
MODEL = {"schedule": "constant", "rate": RATE, "scaling": False}


def counts(weights):
    return np.rint(weights / (RATE / 2)).astype(np.int64)


def slots_of(spec, payloads):
    """The weights that JSON events touch, without the intercept."""
    featurizer = Featurizer(spec)
    cells = JsonDecoder(featurizer.tree).decode(payloads)
    all_rows = featurizer.all_rows(cells, read_scaling(None, spec), labelled=False)
    touched = np.concatenate([rows.indices[: rows.bounds[-1]].copy() for rows in all_rows])
    return touched[touched > 0]
