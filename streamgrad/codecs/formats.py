"""The codecs, by the names that a config gives them."""

import importlib
from functools import cache
from typing import TYPE_CHECKING

from streamgrad.codecs.codec import Codec
from streamgrad.codecs.payloads import Decoder
from streamgrad.config import Source
from streamgrad.config.source import Format
from streamgrad.events.request import FieldRequest

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry

FORMATS: tuple[Format, ...] = (
    "json",
    "avro",
    "protobuf",
)  # in the order in which a sample is tried


@cache
def codec_of(name: Format) -> Codec:
    """Imported when first needed, since most commands need one codec or none."""
    codec: Codec = importlib.import_module(f"streamgrad.codecs.{name}.codec").CODEC
    return codec


def topic_decoder(source: Source, request: FieldRequest) -> Decoder:
    return codec_of(source.format).topic_decoder(source, request)


def open_registry(source: Source) -> "Registry | None":
    return codec_of(source.format).registry(source)
