"""Keeps a config that has a model's name, but other topics, from feeding that model."""

import json

from streamgrad.config import Config
from streamgrad.errors import ConfigError, listed
from streamgrad.model.records import Head
from streamgrad.protocol.follower import ModelFollower


def require_own_source(follower: ModelFollower, config: Config) -> None:
    if follower.state and not _may_feed(follower.state.head, config):
        follower.catch_up()  # an old version may have had other topics
    if follower.state and not _may_feed(head := follower.state.head, config):
        theirs = sorted(head.topics or head.topic_ids)
        raise ConfigError(
            f'the model "{config.name}" reads {listed(theirs)}, but the config has '
            f"{listed(config.require_source().topics)}\nFor another model, give the config another "
            f"name. To move this one, add source.former_topics = {json.dumps(theirs)}."
        )


def _may_feed(head: Head, config: Config) -> bool:
    source, theirs = config.require_source(), set(head.topics or head.topic_ids)
    is_unnoted = not head.topics and theirs.issuperset(source.topics)
    return is_unnoted or theirs in (set(source.topics), set(source.former_topics))
