"""The tables of the services that close the loop: [serve] and [join]."""

from streamgrad.config.section import Section


class Serve(Section, frozen=True, kw_only=True):
    pass


class Join(Section, frozen=True, kw_only=True):
    pass
