"""Which features and settings hold, once a promotion has made them differ from a config's."""

import msgspec
from msgspec.structs import replace

from streamgrad.config import Config, Learning
from streamgrad.errors import ConfigError
from streamgrad.features.spec import Spec
from streamgrad.model.records import Head, Origin
from streamgrad.model.state import ModelState


def origin_of(config: Config, head: Head) -> Origin:
    settings = msgspec.json.encode(replace(config.model, start_from=None)).decode()
    return Origin(config.name, Spec.of(config).digest, settings, head.commit_id)


def last_change(head: Head) -> int:
    return head.origins[-1].since_version if head.origins else 0


def may_run(config: Config, model: ModelState) -> bool:
    """Whether the config describes the model as it is, or as it was before a promotion."""
    spec = Spec.of(config)
    return not spec.differences(model.spec) or any(
        origin.spec_digest == spec.digest for origin in model.head.origins
    )


def require_config(config: Config, model: ModelState) -> None:
    if not may_run(config, model):
        raise ConfigError(
            "the config disagrees with the model: "
            f"{'; '.join(Spec.of(config).differences(model.spec))}\n"
            "Undo that, or try the change as a challenger: give the new config another name, and "
            "model.start_from = FILE to begin with an `export` of the old one."
        )


def config_in_force(config: Config, model: ModelState) -> Config:
    """A config that a promotion, or its undoing, has outdated gives way to the model."""
    if not model.head.origins:
        return config
    *former, current = (origin.definition for origin in model.head.origins)
    own, spec = origin_of(config, model.head).definition, model.spec
    if own == current or (own[0] == current[0] and own not in former):
        return config
    known = msgspec.json.decode(current[1]).items()
    settings = {key: value for key, value in known if key in Learning.__struct_fields__}
    return replace(
        config,
        derived=spec.derived,
        windows=spec.windows,
        features=spec.features,
        model=msgspec.convert(settings, Learning),
    )
