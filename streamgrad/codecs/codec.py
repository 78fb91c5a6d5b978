"""What a format of messages provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.wire import BARE, Encoded, Wire
from streamgrad.config import Source
from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.paths import FieldTree
from streamgrad.events.request import FieldRequest

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry

Sample = Sequence[tuple[bytes, Any]]  # the values of some messages, each with its headers


class Encoder(ABC):
    bodies: Wire  # how the bodies that it writes are to be read
    columns: list[str] | None = None  # of a table, that it writes; None for all
    flat_tree: FieldTree | None = None  # if it can write from cells, those that it takes

    @abstractmethod
    def encode(self, value: Any) -> bytes:
        """Raises DataError if the value does not fit."""

    def encode_cells(self, cells: Cells) -> list[bytes | None]:
        """None stands for an event that is left to `encode`."""
        return [None] * len(cells.status)

    def frame(self) -> bytes:
        """What goes before each body. Asking may register a schema."""
        return BARE


class Codec(ABC):
    has_schema: bool  # without one, only events can show that a field's name is wrong

    @abstractmethod
    def wire(self, source: Source) -> Wire:
        """How the source's events are written, as far as the config tells."""

    @abstractmethod
    def decoder(self, wire: Wire, request: FieldRequest, place: str) -> Decoder:
        """Raises ConfigError, naming `place`, if such events cannot have the fields."""

    def topic_decoder(self, source: Source, request: FieldRequest) -> Decoder:
        return self.decoder(self.wire(source), request, "source.schema")

    def registry(self, source: Source) -> "Registry | None":
        """The source's, if its events' schemas are there."""
        return None

    @abstractmethod
    def values(self, payloads: Payloads, wire: Wire, as_decoded: bool) -> list[Any]:
        """Events as dicts, slowly; None for each that is empty or damaged.

        `as_decoded` asks for the values that the decoder sees, where those differ.
        """

    @abstractmethod
    def with_constants(self, events: Encoded, values: Mapping[str, str]) -> Encoded:
        """The events with these fields too, unless they have them."""

    @abstractmethod
    def encoder(self, source: Source) -> Encoder: ...

    @abstractmethod
    def guesses(self, sample: Sample, given: Source) -> Iterator[tuple[Source, Encoded]]:
        """Ways in which a sample may be of this format, given what the user has named."""
