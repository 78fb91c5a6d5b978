"""What the tables of the config share."""

import os
import re
from typing import Annotated

import msgspec
from msgspec import Meta

from streamgrad.errors import ConfigError

Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Names = tuple[str, ...]
TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config."""


def expand_variables(text: str, place: str) -> str:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"{place} uses ${{{match[1]}}}, which is not set in the environment")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", look_up, text)
