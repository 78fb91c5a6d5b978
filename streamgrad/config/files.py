"""The [files] table."""

from typing import Literal

from streamgrad.config.section import Names, Section


class Files(Section, frozen=True, kw_only=True):
    """What cannot be told from a delimited file itself."""

    names: Names = ()
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
