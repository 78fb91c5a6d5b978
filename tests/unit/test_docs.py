"""The manual's links lead somewhere, and its page on the config has every key."""

import re
from pathlib import Path

import msgspec
import pytest

from streamgrad.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_every_key_is_on_the_page_of_the_config():
    sections = (ROOT / "docs/reference/config.md").read_text().split("\n## ")
    for table in msgspec.inspect.type_info(Config).fields:
        [section] = [text for text in sections if re.match(rf".*`\[?{table.name}\]?`", text)]
        for key in getattr(getattr(table.type, "types", [table.type])[0], "fields", ()):
            assert f"`{key.name}`" in section, f"{table.name}.{key.name}"
