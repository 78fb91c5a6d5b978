import io

import fastavro
import pytest

from streamgrad.codecs.avro.value_encoder import ValueEncoder


def nullable_record(name, **kinds):
    fields = [{"name": field, "type": ["null", kind]} for field, kind in kinds.items()]
    return {"type": "record", "name": name, "fields": fields}


@pytest.mark.parametrize("payment", [{"brand": "visa", "fee": 1.5}, {"bank": "ing", "fee": 0.5}])
def test_in_a_union_of_records_a_value_takes_the_one_with_its_fields(payment):
    card = nullable_record("Card", brand="string", fee="double")
    transfer = nullable_record("Transfer", bank="string", fee="double")
    fields = [{"name": "payment", "type": ["null", card, transfer]}]
    schema = {"type": "record", "name": "Sale", "fields": fields}
    written = ValueEncoder(schema).encode({"payment": payment})
    assert fastavro.schemaless_reader(io.BytesIO(written), schema) == {"payment": payment}
