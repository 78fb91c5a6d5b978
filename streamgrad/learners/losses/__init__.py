"""The losses, by the names that a config gives them."""

from streamgrad.config.model import LossName
from streamgrad.learners.losses.base import Loss
from streamgrad.learners.losses.logistic import Logistic
from streamgrad.learners.losses.multiclass import Multiclass
from streamgrad.learners.losses.poisson import Poisson
from streamgrad.learners.losses.quantile import Quantile
from streamgrad.learners.losses.squared import Squared

LOSSES: dict[LossName, Loss] = {
    loss.name: loss for loss in (Logistic(), Squared(), Multiclass(), Poisson(), Quantile())
}
