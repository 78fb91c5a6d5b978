"""A Protobuf schema with every kind of field, and random messages of it."""

import functools
import tempfile
from pathlib import Path

import grpc_tools
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass
from grpc_tools import protoc

from streamgrad.codecs.protobuf.descriptors import message_of, read_schema

SCALARS = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64"
SCALARS = [*SCALARS.split(), "bool", "string", "bytes", "Colour"]
_MEMBERS = [f"{kind} one_{kind}" for kind in SCALARS]
_MEMBERS += [f"repeated {kind} many_{kind}" for kind in SCALARS]
_MEMBERS += [f"map<{kind}, sint32> by_{kind}" for kind in ("string", "sint64", "fixed64", "bool")]
_MEMBERS += [
    "optional int32 maybe",
    "Event child",
    "repeated Item items",
    "map<string, Item> named",
]
_MEMBERS += [f"google.protobuf.{kind} a_{kind}" for kind in ("Timestamp", "Duration", "Struct")]
_MEMBERS += [f"google.protobuf.{kind}Value a_{kind}" for kind in ("Double", "String", "UInt64")]
EVERY_KIND = f"""
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/wrappers.proto";
enum Colour {{ NONE = 0; RED = 1; BLUE = 500; DARK = -3; }}
message Item {{ string sku = 1; int32 count = 2; repeated int32 sizes = 3 [packed = false]; }}
message Event {{
  {" ".join(f"{member} = {number};" for number, member in enumerate(_MEMBERS, 1))}
  oneof pay {{ string card = 100; Item voucher = 5000; int64 cash = 536870911; }}
}}
"""


def descriptor_set(folder, **texts):
    """Compile .proto files, of which the last is the events' own."""
    for name, text in texts.items():
        Path(folder, f"{name}.proto").write_text(text)
    known, path = Path(grpc_tools.__file__).with_name("_proto"), Path(folder, "events.desc")
    flags = [f"-I{folder}", f"-I{known}", "--include_imports", f"--descriptor_set_out={path}"]
    assert protoc.main(["protoc", *flags, f"{list(texts)[-1]}.proto"]) == 0
    return path


@functools.cache
def compiled(text):
    """The schema, and the class of its events."""
    with tempfile.TemporaryDirectory() as folder:
        schema = read_schema(str(descriptor_set(folder, events=text)), None)
    return schema, GetMessageClass(message_of(schema))


def _scalar(random, field):
    bits = 32 if field.cpp_type in (Field.CPPTYPE_INT32, Field.CPPTYPE_UINT32) else 64
    match field.cpp_type:
        case Field.CPPTYPE_STRING:
            text = random.choice(["", "a", "b", "é語", "x" * 200])
            return text.encode() + b"\xff" if field.type == Field.TYPE_BYTES else text
        case Field.CPPTYPE_DOUBLE | Field.CPPTYPE_FLOAT:
            return random.choice([0.0, -1.5, 0.1, 3e30])
        case Field.CPPTYPE_BOOL:
            return random.random() < 0.5
        case Field.CPPTYPE_ENUM:
            return random.choice([*field.enum_type.values_by_number, 77])
        case Field.CPPTYPE_UINT32 | Field.CPPTYPE_UINT64:
            return random.choice([0, 7, 300, 2**bits - 1, random.getrandbits(bits)])
    return random.choice([0, -1, 300, -(2 ** (bits - 1)), random.getrandbits(bits - 1)])


def fill_at_random(random, message, depth=0):
    message.SetInParent()
    if message.DESCRIPTOR.name in ("Timestamp", "Duration"):
        message.FromMicroseconds(random.choice([0, -1_500_000, random.getrandbits(50)]))
        return message
    if message.DESCRIPTOR.name == "Struct":
        message.update({"a": random.choice([1.5, "x", None, [1, None, "b"], {"b": True}])})
        return message
    for field in message.DESCRIPTOR.fields:
        if random.random() < (0.6 if len(message.DESCRIPTOR.fields) > 5 else 0.2) or depth > 2:
            continue
        held = getattr(message, field.name)
        for _ in range(random.randrange(4) if field.is_repeated else 1):
            if field.message_type and field.message_type.GetOptions().map_entry:
                key, value = field.message_type.fields
                if value.message_type:
                    fill_at_random(random, held[_scalar(random, key)], depth + 1)
                else:
                    held[_scalar(random, key)] = _scalar(random, value)
            elif field.message_type:
                fill_at_random(random, held.add() if field.is_repeated else held, depth + 1)
            elif field.is_repeated:
                held.append(_scalar(random, field))
            else:
                setattr(message, field.name, _scalar(random, field))
    return message


def random_paths(random, kind):
    tops = [field.name for field in kind.DESCRIPTOR.fields]
    deeper = ["child.one_int32", "child.child.items", "items.sku", "named.a", "named.a.count"]
    deeper += ["by_sint64.-1", "by_bool.true", "a_Struct.a.b", "voucher.sizes", "child.a_Timestamp"]
    return random.sample(tops + deeper, random.choice([3, 20, len(tops)]))


def in_order(cells):
    """Fields may come in any order, but each one's values must not."""
    plain = [
        (field, key, value.total_seconds() if hasattr(value, "total_seconds") else value)
        for field, key, value in cells
        if value != b""
    ]
    return sorted(((f, k, "nan" if v != v else v) for f, k, v in plain), key=lambda cell: cell[:2])
