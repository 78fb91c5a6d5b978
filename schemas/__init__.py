"""The Avro schemas of our records."""

from functools import cache
from pathlib import Path
from typing import Any

from fastavro.schema import load_schema


@cache
def load(name: str) -> Any:
    """The parsed schema of the record `streamgrad.<name>`, with those that it refers to."""
    return load_schema(str(Path(__file__).with_name(f"streamgrad.{name}.avsc")))
