"""Records and blocks can gain fields and columns."""

import copy

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from streamgrad import schemas
from streamgrad.errors import ConfigError, ModelError
from streamgrad.learners.blocks import row_types
from streamgrad.model import encoding
from streamgrad.model.records import BlockPart, StoredColumn
from streamgrad.model.state import ModelState
from testbed.learning import Learned, clicks, make_config


def as_bytes(record):
    return np.frombuffer(bytearray().join(encoding.encode(record)), np.uint8)


@pytest.fixture
def snapshot():
    return Learned(
        make_config(numeric=["price"], categorical=["shop"]), clicks(300)
    ).state.snapshot()


def test_a_field_that_the_reader_does_not_know_is_dropped(snapshot, monkeypatch):
    class Snapshot(type(snapshot), frozen=True, kw_only=True):
        later: str = "a later release's"

    schema = copy.deepcopy(schemas.load("Snapshot"))
    schema["fields"].insert(0, {"name": "later", "type": "string"})
    with monkeypatch.context() as patch:
        patch.setattr(schemas, "load", lambda name: schema)
        patch.setattr(encoding, "_packed_schema", encoding._packed_schema.__wrapped__)
        newer = as_bytes(Snapshot(**msgspec.structs.asdict(snapshot)))
    assert b"a later release's" in newer.tobytes()
    assert (
        as_bytes(encoding.decode(type(snapshot), newer)).tobytes() == as_bytes(snapshot).tobytes()
    )


def test_a_blocks_columns_are_matched_by_name(snapshot):
    [part] = snapshot.blocks
    rows = np.zeros(len(part.rows), row_types(3).entry)
    rows["index"], rows["values"][:, :2], rows["values"][:, 2] = (
        part.rows["index"],
        7,
        part.rows["values"][:, 0],
    )
    other = BlockPart(part.name, (StoredColumn("later", 2), part.columns[0]), rows)
    read = encoding.decode(type(snapshot), as_bytes(replace(snapshot, blocks=(other,))))
    values = ModelState.from_snapshot(read).all_blocks()[0].rows["values"]
    weights = part.rows["values"][:, 0]
    assert np.array_equal(values[:, 0], weights[weights != 0]) and not values[:, 1:].any()


def test_an_unknown_block_or_family_is_refused_by_name(snapshot):
    with pytest.raises(ModelError, match='no block "later"'):
        ModelState.from_snapshot(
            replace(snapshot, blocks=(replace(snapshot.blocks[0], name="later"),))
        )
    with pytest.raises(ConfigError, match='no "lineal"; did you mean "linear"'):
        Learned(make_config(model={"family": "lineal"}, numeric=["price"]), clicks(10))
