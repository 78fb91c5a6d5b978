"""Protobuf schemas. As JSON values, one is its files' descriptors, and maybe a message's name."""

import base64
import importlib
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import fastavro
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streamgrad.codecs.frames import LONGEST_FRAME
from streamgrad.codecs.wire import BARE, frame_of
from streamgrad.errors import ConfigError, listed, near_match

Descriptor = Any  # of a message; its class depends on the library's build

_HOW = "make one with `protoc --include_imports --descriptor_set_out=FILE.desc YOUR.proto`"
_KNOWN_FILE = re.compile(r"(google/(?:protobuf|type)|confluent(?:/types?)?)/\w+\.proto")


def schema_of_files(files: Iterable[FileDescriptorProto], message: str | None = None) -> Any:
    """The last file is the events' own."""
    texts = [base64.b64encode(file.SerializeToString()).decode() for file in files]
    return {"files": texts, "message": message}


def file_of_text(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except DecodeError:
        raise ValueError("not a descriptor") from None


def read_schema(path: str | None, message: str | None) -> Any:
    if path is None:
        raise ConfigError(
            'Protobuf events need source.schema = "FILE.desc" or source.registry = "URL"'
        )
    try:
        files = list(FileDescriptorSet.FromString(Path(path).read_bytes()).file)
    except OSError as error:
        raise ConfigError(f"source.schema: cannot read {path}: {error.strerror}") from None
    except DecodeError:
        files = []
    if not any(file.message_type for file in files):
        raise ConfigError(f"{path} is not a descriptor set with messages; {_HOW}")
    found = message_of(schema_of_files(files, message))
    files.sort(key=lambda file: file.name == found.file.name)
    return schema_of_files(files, found.full_name)


def is_known_file(name: str) -> bool:
    """Whether every library and registry has it already."""
    return bool(_KNOWN_FILE.fullmatch(name))


@lru_cache(maxsize=64)
def _load(texts: tuple[str, ...]) -> list[Any]:
    """The files' descriptors."""
    files, pool, added = list(map(file_of_text, texts)), DescriptorPool(), set()
    given = {file.name: file for file in files}

    def add(name: str) -> None:
        if name not in added:
            added.add(name)
            file = given.get(name) or _known_file(name)
            for imported in file.dependency:
                add(imported)
            pool.AddSerializedFile(file.SerializeToString())

    try:
        for name in given:
            add(name)
    except (TypeError, RecursionError) as error:
        raise ConfigError(f"the Protobuf schema is not valid: {error}") from None
    return [pool.FindFileByName(file.name) for file in files]


def _known_file(name: str) -> FileDescriptorProto:
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    module = "confluent_kafka.schema_registry." * name.startswith("confluent") + module
    try:
        if is_known_file(name):
            return FileDescriptorProto.FromString(
                importlib.import_module(module).DESCRIPTOR.serialized_pb
            )
    except ImportError:
        pass
    raise ConfigError(f'the Protobuf schema imports "{name}", which it lacks; {_HOW}')


def _with_nested(messages: Iterable[Descriptor]) -> Iterator[Descriptor]:
    for message in messages:
        if not message.GetOptions().map_entry:
            yield message
            yield from _with_nested(message.nested_types)


def messages_of(schema: Any) -> list[Descriptor]:
    """Those that an event may be."""
    files = _load(tuple(schema["files"]))
    if not (name := schema["message"]):
        return list(_with_nested(files[-1].message_types_by_name.values()))
    known = [m for file in files for m in _with_nested(file.message_types_by_name.values())]
    found = [m for m in known if m.full_name == name] or [m for m in known if m.name == name]
    if not found:
        names = [message.full_name for message in known]
        hint = near_match(name, names) or f"; it has {listed(names)}"
        raise ConfigError(f'the Protobuf schema has no message "{name}"{hint}')
    return found


def message_of(schema: Any) -> Descriptor:
    """The one that is named, or else the only one that no other holds."""
    found = messages_of(schema)
    held = {
        f.message_type.full_name
        for m in _with_all(found)
        for f in m.fields
        if f.message_type not in (None, m)
    }
    outermost = [message for message in found if message.full_name not in held] or found
    if len(outermost) != 1:
        names = listed([message.full_name for message in outermost])
        raise ConfigError(
            f"the Protobuf schema has {names}; name the events' own in source.message"
        )
    return outermost[0]


def _with_all(messages: list[Descriptor]) -> list[Descriptor]:
    """With their maps' entries."""
    return [*messages, *(nested for message in messages for nested in message.nested_types)]


def split_frame(payload: bytes) -> tuple[bytes, list[int]]:
    """A registry's frame with the *indexes* after it, and those: they lead to one message."""
    position = len(frame_of(payload))
    numbers: list[int] = []
    number = shift = 0
    while 0 < position < min(len(payload), LONGEST_FRAME):
        byte, position = payload[position], position + 1
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return payload[:position], numbers[1:] or [0]
    return BARE, []


def message_at(schema: Any, frame: bytes) -> Descriptor:
    if frame == BARE:
        return message_of(schema)
    found = _load(tuple(schema["files"]))[-1]
    among = list(found.message_types_by_name.values())
    for index in split_frame(frame)[1]:
        if index >= len(among):
            raise ConfigError("the Protobuf schema has no such message")
        among = list((found := among[index]).nested_types)
    return found


def indexes_of(message: Descriptor) -> bytes:
    """As they follow a registry's frame."""
    indexes: list[int] = []
    while message is not None:
        outer = message.containing_type
        among = outer.nested_types if outer else message.file.message_types_by_name.values()
        indexes.insert(0, [other.full_name for other in among].index(message.full_name))
        message = outer
    output = io.BytesIO()
    for number in [0] if indexes == [0] else [len(indexes), *indexes]:
        fastavro.schemaless_writer(output, "int", number)  # the same zigzag
    return output.getvalue()
