"""Keeps a config that has a model's name, but other topics or features, from feeding that model."""

import json

from streamgrad.config import Config
from streamgrad.errors import ConfigError, listed
from streamgrad.features.spec import Spec
from streamgrad.model.origins import may_run, require_config
from streamgrad.model.records import Head
from streamgrad.model.state import ModelState
from streamgrad.protocol.follower import ModelFollower


class OwnModel:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._fitting: Spec | None = None

    def require(self, follower: ModelFollower) -> None:
        if follower.state and not self._fits(follower.state):
            follower.catch_up()  # an old version may have had other topics or features
        if (model := follower.state) and not self._fits(model):
            require_config(config := self._config, model)
            theirs = sorted(model.head.topics or model.head.topic_ids)
            raise ConfigError(
                f'the model "{config.name}" reads {listed(theirs)}, but the config has '
                f"{listed(config.require_source().topics)}\nFor another model, give the config "
                f"another name. To move this one, add source.former_topics = {json.dumps(theirs)}."
            )

    def _fits(self, model: ModelState) -> bool:
        if model.spec is not self._fitting and may_run(self._config, model):
            self._fitting = model.spec
        return model.spec is self._fitting and _may_feed(model.head, self._config)


def _may_feed(head: Head, config: Config) -> bool:
    source, theirs = config.require_source(), set(head.topics or head.topic_ids)
    is_unnoted = not head.topics and theirs.issuperset(source.topics)
    return is_unnoted or theirs in (set(source.topics), set(source.former_topics))
