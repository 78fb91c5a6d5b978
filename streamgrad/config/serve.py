"""The [serve] table."""

from typing import Annotated

from msgspec import Meta

from streamgrad.config.section import Section

Share = Annotated[float, Meta(ge=0, le=1)]


class Serve(Section, frozen=True, kw_only=True):
    explore: Share = 0.01
    options_logged: Share = 0.2  # of the pages whose candidates are logged
    log: bool | None = None  # of decisions; on if there is a [join]
    max_body_bytes: Annotated[int, Meta(ge=1 << 10, le=64 << 20)] = 4 << 20
