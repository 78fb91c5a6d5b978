"""The softmax loss, for a label of many classes."""

import numpy as np

from streamgrad.features.classes import class_rows
from streamgrad.features.scaling import SPREAD
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, Outcomes, share_of
from streamgrad.learners.losses.link import MULTICLASS, UNKNOWN_CLASS_CHANCE, Link


class Multiclass(Loss):
    name, code, title = "multiclass", MULTICLASS, "log loss"
    predicts, total_unit = "a probability for each class", "log-odds"

    def link(self, scaling: Array, spec: Spec) -> Link:
        return Link(self.code, np.log(class_rows(scaling, spec)[:, SPREAD]))

    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        labels, predictions = outcomes.labels.astype(int), outcomes.predictions
        is_known = labels < predictions.shape[1]
        chances = predictions[np.arange(len(labels)), labels * is_known]
        return np.abs(np.log(np.where(is_known, chances, UNKNOWN_CLASS_CHANCE)))

    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        log_loss = outcomes.mean(self.costs(outcomes, link))
        entropy = outcomes.mean(self.costs(self.constant(outcomes, link), link))
        return {
            "log_loss": log_loss,
            "normalised_entropy": share_of(log_loss, entropy),
            "accuracy": outcomes.mean(outcomes.predictions.argmax(axis=1) == outcomes.labels),
        }

    def constant(self, outcomes: Outcomes, link: Link) -> Outcomes:
        shares = np.bincount(outcomes.labels.astype(int), outcomes.weights) / outcomes.weights.sum()
        shape = len(outcomes.labels), len(shares)
        return outcomes._replace(predictions=np.broadcast_to(np.maximum(shares, 1e-300), shape))
