"""Checks that a challenger can take a live model's place, and has it do so."""

from contextlib import closing
from functools import partial
from typing import Any

from streamgrad.config import Config
from streamgrad.consumers.reader import PipelineReader
from streamgrad.consumers.requesting import carry_out
from streamgrad.errors import ConfigError, ModelError, listed
from streamgrad.kafka.decoding import MessageDecoder
from streamgrad.model.origins import config_in_force, origin_of, require_config
from streamgrad.model.state import ModelState
from streamgrad.protocol.guard import explain_guard
from streamgrad.protocol.promotion import PromotionRequest
from streamgrad.reports.comparison import require_same_task


def promote(live: Config, other: Config) -> dict[str, Any]:
    if live.name == other.name:
        raise ConfigError(f'both configs are named "{live.name}"; a challenger needs its own name')
    with closing(PipelineReader(live)) as ours, closing(PipelineReader(other)) as theirs:
        require_config(live, model := ours.require_model())
        require_config(other, challenger := theirs.require_model())
        _require_fit(live, model, other.name, challenger)
        changes, lag = challenger.spec.differences(model.spec), theirs.lags(challenger)
        origin = origin_of(config_in_force(other, challenger), challenger.head)
    head = carry_out(live, ours.cluster, partial(PromotionRequest, challenger, origin))
    return {
        "live": live.name,
        "promoted": other.name,
        "version": head.origins[-1].since_version,
        "replaced_version": head.replaced_version,
        "changes": changes,
        "lag": sum(lag.values()),
    }


def _require_fit(live: Config, model: ModelState, name: str, challenger: ModelState) -> None:
    require_same_task({live.name: model.spec, name: challenger.spec})
    head = challenger.head
    if not head.total("learned") + head.total("inherited"):
        raise ModelError(f'"{name}" has learned nothing yet')
    if head.held_reason:
        raise ModelError(f'"{name}" is not fit to serve. {explain_guard(head)}')
    if live.join and bool(challenger.spec.windows) != live.logs_sightings:
        raise ConfigError(
            "with a [join], either both models have windows or neither: running servers would "
            "not change whether they log events for them"
        )
    if head.topic_ids != model.head.topic_ids:
        raise ConfigError(
            f'"{name}" reads {listed(sorted(head.topic_ids))}, and must read the very topics that '
            f'"{live.name}" does: {listed(sorted(model.head.topic_ids))}'
        )
    MessageDecoder(live.require_source(), challenger.spec.request())  # as the live workers will
