import json
import struct
import uuid
from decimal import Decimal
from random import Random

import msgspec
import pytest

from streamgrad.autoconfig.topic_sample import read_sample
from streamgrad.codecs.avro.decoder import AvroDecoder
from streamgrad.codecs.avro.schemas import fingerprint_frame
from streamgrad.codecs.wire import ID_HEADER, id_frame
from streamgrad.config import Source, parse_config
from streamgrad.errors import ConfigError, DataError, Unavailable
from streamgrad.events import reasons
from streamgrad.events.paths import FieldTree
from testbed.learning import make_config, source_decoder
from testbed.random_avro import decoded_cells, record, write
from tests.fuzz import targets

SALE = record(price="double", shop="string", y="int")
EVENT = {"price": 19.99, "shop": "a", "y": 1}
BODY = write(SALE, EVENT)
VALUES = [19.99, b"a", 1]


def decoder(numeric=("price",), categorical=("shop",), schema=None, **source):
    config = make_config(numeric=numeric, categorical=categorical)
    source = Source(topic="sales", schema=schema and json.dumps(schema), **source)
    return source_decoder(msgspec.structs.replace(config, source=source))


def outcomes(decoder, payloads, headers=None):
    """Each event's values in the config's order, or the name of its reason."""
    cells = decoder.decode(payloads, headers and headers.__getitem__)
    return [
        reasons.reason_name(status)
        if status
        else [value for *_, value in sorted(decoded_cells(cells, event))]
        for event, status in enumerate(cells.status)
    ]


def test_an_id_or_a_guid_may_come_as_a_prefix_or_in_a_header(registry):
    by_id, by_guid = registry.add("sales-value", SALE), b"\1" + uuid.UUID(int=1).bytes
    payloads = [by_id + BODY, by_guid + BODY, BODY, BODY, None]
    headers = [None, [("trace", b"x")], [(ID_HEADER, by_id)], [(ID_HEADER, by_guid)], None]
    reader = decoder(registry=registry.url)
    for _ in range(2):
        assert outcomes(reader, payloads, headers) == [VALUES] * 4 + ["skipped"]


def test_writers_may_add_drop_reorder_and_widen_fields(registry):
    shop = {"type": "enum", "name": "Shop", "symbols": ["b", "a"]}
    versions = [
        (record(price="int", shop="string", y="boolean"), {"price": 7}, [7, b"a", 1]),
        (record(y="long", extra="string", shop=shop, price="double"), {"extra": "x"}, VALUES),
        (record(shop=shop | {"symbols": ["c", "d", "a"]}, y=["null", "int"]), {}, [b"a", 1]),
    ]
    payloads = [
        registry.add("sales-value", schema) + write(schema, EVENT | {"y": True} | changes)
        if schema is versions[0][0]
        else registry.add("sales-value", schema) + write(schema, EVENT | changes)
        for schema, changes, _ in versions
    ]
    found = outcomes(decoder(registry=registry.url), payloads * 2)
    assert found == [values for *_, values in versions] * 2


def test_references_may_form_a_diamond(registry):
    registry.add("geo.Place", record("geo.Place", city="string"))
    registry.add("geo.Buyer", record("geo.Buyer", home="Place"), ["geo.Place"])
    registry.add("Seller", record("Seller", shop=["null", "geo.Place"]), ["geo.Place"])
    schema = record(seller="Seller", buyer="geo.Buyer", y="int")
    frame = registry.add("sales-value", schema, ["geo.Buyer", "Seller"])
    reader = decoder([], ["buyer.home.city", "seller.shop.city"], registry=registry.url)
    assert outcomes(reader, [frame + b"\2\2S\2B\2"]) == [[b"B", b"S", 1]]


def test_a_misspelt_field_is_refused_at_the_start(registry):
    registry.add("sales-value", SALE)
    for source in ({"registry": registry.url}, {"schema": SALE}):
        with pytest.raises(ConfigError, match='no field "prise"; did you mean "price"'):
            decoder(["prise"], **source)


@pytest.mark.parametrize("status", [404, 429, 500, 503])
def test_an_outage_of_the_registry_makes_no_rejects(registry, status):
    payloads = [registry.add("sales-value", SALE) + BODY]
    registry.failure = status
    reader = decoder(registry=registry.url)
    with pytest.raises(Unavailable, match=f"HTTP {status}"):
        reader.decode(payloads)
    registry.failure = None
    assert outcomes(reader, payloads) == [VALUES]
    registry.failure = status
    assert outcomes(reader, payloads) == [VALUES]


def test_credentials_are_sent_and_never_shown(registry, monkeypatch):
    payloads = [registry.add("sales-value", SALE) + BODY]
    registry.user_info = "me:s3cret"
    monkeypatch.setenv("PASSWORD", "s3cret")
    settings = {"url": registry.url, "basic.auth.user.info": "me:${PASSWORD}"}
    assert outcomes(decoder(registry=settings), payloads) == [VALUES]
    with pytest.raises(ConfigError, match="refused access") as refusal:
        decoder(registry=registry.url.replace("//", "//me:wr0ng@")).decode(payloads)
    assert "wr0ng" not in str(refusal.value)


@pytest.mark.parametrize("mark", "/?#")
def test_a_password_that_breaks_the_url_is_refused_and_never_shown(registry, mark):
    with pytest.raises(ConfigError, match=r"basic\.auth\.user\.info") as refusal:
        decoder(registry=registry.url.replace("//", f"//me:s3cret{mark}s3cret@"))
    assert "s3cret" not in str(refusal.value)


def test_the_registrys_dotted_keys_need_no_quotes():
    tables = 'label.field = "y"\nfeatures.text = ["t"]\nsource.topic = "t"\n[source.registry]\n'
    config = parse_config(f'{tables}url = "${{URL}}"\nbasic.auth.user.info = "${{INFO}}"')
    assert config.source.registry == {"url": "${URL}", "basic.auth.user.info": "${INFO}"}


def test_an_id_that_names_no_avro_schema_is_a_reject(registry):
    other = registry.add("other", {"type": "object"}, kind="JSON")
    broken = registry.add("broken", record(a="Gone"), ["Gone"])
    payloads = [id_frame(99) + BODY, b"\0\xff\0\0\0" + BODY, other + b"x", broken + BODY]
    found = outcomes(decoder(registry=registry.url), payloads)
    assert found == ["unknown_schema"] * 2 + ["unusable_schema"] * 2


def test_a_wrong_framing_or_format_is_named(registry):
    framed, text = registry.add("sales-value", SALE) + BODY, json.dumps(EVENT).encode()
    single, strange = fingerprint_frame(SALE) + BODY, fingerprint_frame("int") + BODY
    zero_first = write(SALE, EVENT | {"price": 2.0})
    payloads = [BODY, zero_first, framed, single, strange, text, id_frame(1) + text]
    assert outcomes(decoder(schema=SALE), payloads) == [
        *(VALUES, [2.0, b"a", 1], "framed", VALUES, "unknown_fingerprint"),
        *("json_for_avro", "json_for_avro"),
    ]
    found = outcomes(decoder(registry=registry.url), payloads)
    assert found[:3] + found[5:6] == ["not_framed", "unknown_schema", VALUES, "json_for_avro"]
    found = outcomes(decoder(format="json"), payloads)
    assert found == ["bad_json", *["avro_for_json"] * 4, VALUES, VALUES]


def test_a_framed_event_that_also_reads_as_bare_is_not_learned_as_garbage():
    schema, random = record(price="double", shop="bytes", y="int"), Random(0)
    events = [{"price": random.uniform(1, 99), "shop": b"abc", "y": 1} for _ in range(5000)]
    payloads = [id_frame(7) + write(schema, event) for event in events]
    trusting = AvroDecoder(schema, FieldTree(["price"])).decode(payloads)
    assert reasons.OK in trusting.status
    assert set(outcomes(decoder(schema=schema), payloads)) == {"framed"}
    # Where the config insists, it is believed.
    assert reasons.OK in decoder(schema=schema, framing="bare").decode(payloads).status


def test_single_object_events_may_have_several_writers():
    newer = record(y="int", shop="string", price="double")
    payloads = [fingerprint_frame(schema) + write(schema, EVENT) for schema in (SALE, newer)]
    reader = decoder(schema=[SALE, newer], framing="single-object")
    assert outcomes(reader, [*payloads, BODY]) == [VALUES, VALUES, "not_framed"]
    # The Avro specification's own test value for "int".
    assert fingerprint_frame("int") == b"\xc3\x01" + struct.pack("<q", 8247732601305521295)


def test_decimals_are_numbers_in_avro_and_in_connect_json():
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    schema = record(price=decimal, shop="string", y="int")
    payload = write(schema, EVENT | {"price": Decimal("7.9")})
    assert outcomes(decoder(schema=schema), [payload]) == [[7.9, b"a", 1]]
    name = "org.apache.kafka.connect.data.Decimal"
    described = {"fields": [{"field": "price", "name": name, "parameters": {"scale": "2"}}]}
    envelopes = [
        {"schema": described, "payload": EVENT | {"price": "AxY="}},
        {"payload": EVENT | {"price": "/Oo="}, "schema": described},
        {"schema": described, "payload": EVENT},
        {"schema": None, "payload": None},
        {"payload": {"price": 1}, **EVENT},  # no envelope
    ]
    found = outcomes(decoder(format="json"), [json.dumps(each).encode() for each in envelopes])
    assert found == [[7.9, b"a", 1], [-7.9, b"a", 1], VALUES, "skipped", VALUES]


def test_a_sample_tells_the_format_and_the_framing(registry):
    frame, text = registry.add("sales-value", SALE), json.dumps(EVENT).encode()
    given = Source(topic="sales", schema=json.dumps(SALE), registry=registry.url)
    cases = [
        (text, None, ("json", None, None)),
        (frame + text, None, ("json", None, None)),
        (frame + BODY, None, ("avro", None, registry.url)),
        (BODY, [(ID_HEADER, frame)], ("avro", None, registry.url)),
        (BODY, None, ("avro", None, None)),
        (fingerprint_frame(SALE) + BODY, None, ("avro", "single-object", None)),
    ]
    for value, headers, expected in cases:
        source, events = read_sample([(value, headers)] * 3 + [(b"junk", None)], given)
        assert ((source.format, source.framing, source.registry), events) == (expected, [EVENT] * 3)
    for value, advice in ((frame + BODY, "add --registry"), (BODY, "add --schema")):
        with pytest.raises(DataError, match=advice):
            read_sample([(value, None)], Source(topic="sales"))


def test_the_fuzzers_seeds_and_past_findings_pass():
    overlong_at_the_end = b"\0\0" + b"\xff" * 8
    for data in (*targets.seeds(), overlong_at_the_end):
        targets.run(data)
