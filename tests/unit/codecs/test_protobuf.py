"""The Protobuf decoder agrees with the protobuf library, and with Confluent's serializer."""

from random import Random

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from streamgrad.autoconfig.topic_sample import read_sample
from streamgrad.codecs.formats import codec_of, topic_decoder
from streamgrad.codecs.protobuf.decoder import BareProtobuf
from streamgrad.codecs.protobuf.descriptors import message_of, read_schema
from streamgrad.codecs.protobuf.encoder import ProtobufEncoder
from streamgrad.codecs.protobuf.values import python_value
from streamgrad.config import Source
from streamgrad.errors import ConfigError, DataError
from streamgrad.events import reasons
from streamgrad.events.paths import ITEMS, FieldTree
from streamgrad.events.request import FieldRequest
from testbed.random_avro import decoded_cells, expected_cells
from testbed.random_protobuf import (
    EVERY_KIND,
    compiled,
    descriptor_set,
    fill_at_random,
    in_order,
    random_paths,
)

SMALL = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
enum Os { OTHER = 0; IOS = 1; }
message Click {
  double price = 1; Os os = 2; bool y = 3; optional int32 age = 4; repeated string tags = 5;
  google.protobuf.Timestamp at = 6;
}
"""


def assert_agrees(tree, cells, messages):
    assert not cells.status.any()
    for event, message in enumerate(messages):
        expected = expected_cells(tree, python_value(message))
        assert in_order(decoded_cells(cells, event)) == in_order(expected)


@pytest.mark.parametrize("seed", range(15))
def test_random_messages_give_the_librarys_values(seed):
    (schema, kind), random = compiled(EVERY_KIND), Random(seed)
    tree = FieldTree(random_paths(random, kind))
    payloads = [fill_at_random(random, kind()).SerializeToString() for _ in range(20)]
    # Two messages in a row are one, in which later fields win.
    payloads += [payloads[at] + payloads[at + 1] for at in range(5)]
    assert_agrees(tree, BareProtobuf(schema, tree).decode(payloads), map(kind.FromString, payloads))


def test_what_is_encoded_is_read_back():
    (schema, kind), random = compiled(EVERY_KIND), Random(0)
    encoder = ProtobufEncoder(schema, "topic", None, None)
    for _ in range(100):
        value = python_value(fill_at_random(random, kind()))
        again = python_value(kind.FromString(encoder.encode(value)))
        tree = FieldTree(list(value))
        assert in_order(expected_cells(tree, again)) == in_order(expected_cells(tree, value))


def test_an_absent_field_is_zero_unless_it_is_optional():
    schema, _ = compiled(SMALL)
    tree = FieldTree(["price", "os", "y", "age", "at", "tags", f"tags{ITEMS}"])
    cells = BareProtobuf(schema, tree).decode([b"", b"\x2a\x01a\x2a\x01b"])
    assert decoded_cells(cells, 0) == [(0, 0, 0.0), (1, 0, b"OTHER"), (2, 0, 0), (6, 0, 0)]
    assert sum(value for field, _, value in decoded_cells(cells, 1) if field == 6) == 2


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\x09\x00\x00", reasons.BAD_PROTOBUF),
        (b"\x08\x05", reasons.BAD_PROTOBUF),  # the library would take the price to be 0
        (b"\x2a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", reasons.BAD_PROTOBUF),
        (b"\x2a\x01\xff", reasons.BAD_TEXT),
        (b"\0\0\0\0\1\0\x18\x01", reasons.FRAMED),
        (b'{"price": 1}', reasons.JSON_FOR_AVRO),
        (None, reasons.SKIPPED),
    ],
)
def test_a_damaged_event_gets_its_reason(payload, reason):
    decoder = BareProtobuf(compiled(SMALL)[0], FieldTree(["price", "tags"]))
    assert decoder.decode([payload, b""]).status.tolist() == [reason, reasons.OK]


def test_rows_of_text_are_encoded_and_a_gap_never_becomes_zero():
    schema, kind = compiled(SMALL)
    encoder = ProtobufEncoder(schema, "topic", None, None)
    row = {"price": "2.5", "os": "IOS", "y": "yes", "age": "NA", "at": "1700000000123"}
    click = kind.FromString(encoder.encode(row))
    assert (click.price, click.os, click.y, click.HasField("age")) == (2.5, 1, True, False)
    assert click.at.ToMilliseconds() == 1700000000123
    with pytest.raises(DataError, match=r'"price" is missing.*optional'):
        encoder.encode(row | {"price": ""})
    with pytest.raises(DataError, match='did you mean "IOS"'):
        encoder.encode(row | {"os": "iOS"})


FILES = {
    "money": 'syntax = "proto3"; package lib; message Money { int64 cents = 1; }',
    "orders": """syntax = "proto3"; import "money.proto"; import "google/protobuf/duration.proto";
        message Other { string text = 1; }
        message Outer { message Order { lib.Money price = 1; bool y = 2;
                                        google.protobuf.Duration took = 3; } }""",
}


@pytest.fixture
def orders(tmp_path):
    path = str(descriptor_set(tmp_path, **FILES))
    kind = GetMessageClass(message_of(read_schema(path, "Order")))
    return path, kind, [kind(price={"cents": n}, y=n % 2 == 1) for n in range(4)]


@pytest.mark.parametrize("in_header", [False, True])
def test_events_of_confluents_serializer_are_read(registry, orders, in_header):
    _, kind, messages = orders
    settings = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
    serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry.url}), settings)
    contexts = [SerializationContext("orders", MessageField.VALUE, []) for _ in messages]
    sample = [
        (serialize(m, context), context.headers)
        for m, context in zip(messages, contexts, strict=True)
    ]
    source, events = read_sample(sample[1:], Source(topic="orders", registry=registry.url))
    assert source.format == "protobuf" and events[0] == {
        "price": {"cents": 1},
        "y": True,
        "took": None,
    }
    request = FieldRequest(fields=["price.cents", "y"])
    cells = topic_decoder(source, request).decode([v for v, _ in sample], lambda at: sample[at][1])
    assert_agrees(request.tree, cells, messages)
    with pytest.raises(ConfigError, match=r'did you mean "price\.cents"'):
        topic_decoder(source, FieldRequest(fields=["price.cent"]))


def test_confluents_deserializer_reads_our_events(registry, orders):
    path, kind, messages = orders
    source = Source(
        topic="t", format="protobuf", schema=path, message="Order", registry=registry.url
    )
    encoder = codec_of("protobuf").encoder(source)
    payload = encoder.frame() + encoder.encode({"price": {"cents": 3}, "y": 1})
    deserialize = ProtobufDeserializer(kind, {}, SchemaRegistryClient({"url": registry.url}))
    assert deserialize(payload, SerializationContext("t", MessageField.VALUE)) == messages[3]


def test_a_wrong_schema_says_what_to_do(orders, tmp_path):
    for path, message, cause in [
        (orders[0], None, "name the events' own in source.message"),
        (orders[0], "Ordre", "has no message"),
        (str(tmp_path / "orders.proto"), None, "protoc --include_imports"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            read_schema(path, message)
