import csv
import gzip
import io
import json
import subprocess
import sys
import zlib
from datetime import datetime
from random import Random

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastavro import _write_py

from streamgrad.autoconfig.sampling import sample_events
from streamgrad.config import Files
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.request import FieldRequest
from streamgrad.files import json_lines as json_files
from streamgrad.files.csv import reader as delimited
from streamgrad.files.reading import read_files

PLAIN = "city,price,y\nOslo,1.5,1\nSão Paulo,20.25,0\n"
ROWS = [
    {"city": "Oslo", "price": "1.5", "y": "1"},
    {"city": "São Paulo", "price": "20.25", "y": "0"},
]
SCHEMA = {"type": "record", "name": "Sale", "fields": [{"name": "id", "type": "long"}]}


@pytest.fixture
def save(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def rows_of(path, fields=None, **options):
    batches = read_files([path], Files(**options), FieldRequest(fields=fields))
    return [row for batch in batches for row in batch.events.to_pylist()]


def parquet_of(rows):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue()


def avro_of(count, codec="null"):
    sink = io.BytesIO()
    fastavro.writer(sink, SCHEMA, ({"id": n} for n in range(count)), codec, sync_interval=100)
    return sink.getvalue()


@pytest.mark.parametrize("fields", [None, ["city", "price", "y"]])
@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", ";").replace(".", ","),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Sales, by city\n\n" + PLAIN,
        "Sales,,\nExported,2024-01-31,\n,,\n" + PLAIN,
        PLAIN.replace("\n", "\n\n,,\n  \n , , \n"),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("1\n", "1,\n").replace("0\n", "0,\n"),
        PLAIN.replace("y\n", "y,\n"),
        PLAIN.replace("Oslo", ' "Oslo"').replace("price", " price "),
        ",city,price,y\n0,Oslo,1.5,1\n1,São Paulo,20.25,0\n",
        gzip.compress(PLAIN[:20].encode()) + gzip.compress(PLAIN[20:].encode()),
        pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(save, content, fields):
    assert rows_of(save(content), fields) == ROWS


def test_names_stand_in_for_a_header(save):
    body = PLAIN.partition("\n")[2]
    for content in (body, "|junk line\n" + body, PLAIN):
        assert rows_of(save(content), names=("city", "price", "y")) == ROWS


def test_only_wanted_columns_are_read_under_the_configs_spelling(save):
    path = save("City, PRICE ,y\nOslo,,1\n")
    (batch,) = read_files(
        [path], Files(), FieldRequest(fields=["price", "label"], optional=["label"])
    )
    assert batch.events.to_pylist() == [{"price": ""}]
    with pytest.raises(DataError, match='no column "citty"; did you mean "City"'):
        rows_of(path, ["citty"])


@pytest.mark.parametrize("chunk_bytes", [40, 41, 47, 64, 1000])
@pytest.mark.parametrize("size", ["small", '5" disk'])
def test_quoted_newlines_survive_any_chunk_boundary(save, monkeypatch, chunk_bytes, size):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk_bytes)
    path = save("n,size,note\n" + "".join(f'{n},{size},"a,\n""b""\n"\n' for n in range(50)))
    assert rows_of(path) == [{"n": str(n), "size": size, "note": 'a,\n"b"\n'} for n in range(50)]


def random_cell(random):
    size = random.choice([0, 1, 3, 8, 62, 63, 64, 65, 200])
    return "".join(random.choices('ab é,"\n\r', [40, 40, 2, 1, 1, 2, 1, 1], k=size))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes_is_read_back(save, monkeypatch, quoting):
    for seed in range(30):
        random, text = Random(seed), io.StringIO(newline="")
        monkeypatch.setattr(delimited, "CHUNK_BYTES", random.choice([70, 129, 1000, 10**6]))
        rows = [{"a": random_cell(random), "b": random_cell(random), "n": "x"} for _ in range(60)]
        writer = csv.DictWriter(text, ["a", "b", "n"], quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
        assert rows_of(save(text.getvalue()), ["a", "b", "n"], delimiter=",") == rows, seed


def column_of(save, values, **options):
    path = save("v\ty\n" + "".join(f"{value}\t1\n" for value in values))
    return [row["v"] for row in rows_of(path, **options)]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["1,5", "1.234,25", "2,125", "NA"], ["1.5", "1234.25", "2.125", "NA"]),
        (["1,234.5", "1,234", "007"], ["1234.5", "1234", "007"]),
        (["1\u00a0234,5", "12 000"], ["1234.5", "12000"]),
        (["$1,200.50", "-$3", "($4.25)"], ["1200.50", "-3", "-4.25"]),
        (["12,5 %", "\u22123 %"], ["12.5", "-3"]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["1/2/24 12:05 AM", "1/31/24 1:05 PM"], ["2024-01-02T00:05", "2024-01-31T13:05"]),
        (["01.02.2024", ""], ["2024-02-01", ""]),
    ],
)
def test_local_spellings_become_standard(save, written, read):
    assert column_of(save, written) == read


@pytest.mark.parametrize(
    "values",
    [
        ["1,5", "about 1,5", "none at all", "01/02/2024"],
        ["1,2,3", "4,5", "6,7,8"],
        ["555 123 456", "555 987 654"],
        ["192.168.100.200", "10.0.0.1"],
        ["1.2.10", "1.3.11"],
        ["12:30", "007"],
        ["$5", "€5"],
        ["1.234", "2.345"],
    ],
)
def test_text_and_codes_are_left_alone(save, values):
    assert column_of(save, values) == values


def test_verbatim_fields_are_left_alone(save):
    (batch,) = read_files([save("a;b\n3,7;3,7\n")], Files(), FieldRequest(verbatim=["b"]))
    assert batch.events.to_pylist() == [{"a": "3.7", "b": "3,7"}]


def test_ambiguous_values_name_the_setting_that_settles_them(save):
    with pytest.raises(DataError, match=r'row 2, column "v": "1,234".*set decimal'):
        column_of(save, ["7", "1,234"])
    assert column_of(save, ["1,234"], decimal=",") == ["1.234"]
    assert column_of(save, ["1,234"], decimal=".") == ["1234"]
    with pytest.raises(DataError, match=r'row 2, column "v": "01/02/2024".*set date_order'):
        column_of(save, ["01/01/2024", "01/02/2024"])
    assert column_of(save, ["01/02/2024"], date_order="mdy") == ["2024-01-02"]
    with pytest.raises(DataError, match='"02/13/2024" does not fit'):
        column_of(save, ["13/02/2024", "14/02/2024", "02/13/2024"])


def test_a_column_that_is_not_read_still_shows_the_decimal_mark(save):
    assert rows_of(save("a;b\n1.234;0,5\n"), ["a"]) == [{"a": "1234"}]


def test_a_separator_first_seen_late_is_handled(save, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 64)
    assert column_of(save, ["7"] * 100 + ["1,234.5"])[-1] == "1234.5"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "has no rows"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: the row has 1 column"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: the row has 3 column"),
        ("a,b,a\n1,2,3\n", 'columns 1 and 3 are both named "a"'),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is never closed"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2: a quote is not closed"),
        ("39,Oslo,1\n50,Rome,0\n", "no header.*names = "),
        (PLAIN.encode("cp1252"), "line 3: byte 0xe3 is not UTF-8"),
        (PLAIN.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(PLAIN.encode())[:-9], "cut short or corrupt gzip"),
        (pa.compress(PLAIN.encode(), "zstd", asbytes=True)[:-3], "cut short or corrupt zstd"),
        ('{"a": 1}\n{"a": ', "line 2: the last line is not whole"),
        ('[{"a": 1},\n{"a": 2}', "never closed"),
        ('[{"a": 1},\n{"a" 2}]', "line 2: the JSON is cut or invalid"),
        ('[{"a": 1}, 2]', "must be a JSON object"),
        (parquet_of(ROWS)[:-9], "Parquet file is cut"),
        (avro_of(500)[:-9], r"row \d+: the Avro block is cut"),
        (avro_of(5)[:30], "Avro header is cut"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_the_cause(save, content, message):
    path = save(content)
    with pytest.raises(DataError, match=message) as caught:
        list(read_files([path], Files()))
    assert str(caught.value).startswith(path)
    assert "\n" not in str(caught.value)


def test_a_delimiter_is_one_character(save):
    assert rows_of(save("a b\n1 2\n"), delimiter=" ") == [{"a": "1", "b": "2"}]
    with pytest.raises(ConfigError, match="one character"):
        rows_of(save(PLAIN), delimiter="::")


def test_every_path_is_checked_before_any_is_read(save, tmp_path):
    path = save(PLAIN, "sales.csv")
    with pytest.raises(DataError, match=r'no such file; did you mean "sales\.csv"'):
        read_files([path, str(tmp_path / "sale.csv")], Files())
    with pytest.raises(DataError, match="no file matches"):
        read_files([str(tmp_path / "*.tsv")], Files())


def test_a_glob_is_read_in_order_in_bounded_batches(save, tmp_path):
    second, first = (save("n,y\n" + "7,1\n" * 30_000, name) for name in ("b.csv", "a.csv"))
    batches = list(read_files([str(tmp_path / "*.csv")], Files()))
    assert [(batch.path, batch.first_row, len(batch.events)) for batch in batches] == [
        (path, start, rows)
        for path in (first, second)
        for start, rows in [(0, 20_000), (20_000, 10_000)]
    ]
    assert batches[-1].fraction_read == 1
    assert batches[-1].events.to_pylist() == [{"n": "7", "y": "1"}] * 10_000


@pytest.mark.parametrize("content", [gzip.compress(PLAIN.encode()), parquet_of(ROWS)], ids=len)
def test_standard_input_can_be_sampled_and_then_read(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert sample_events(["-"], Files(), limit=1)[0] == ROWS[0]
    assert rows_of("-") == ROWS


@pytest.mark.parametrize("chunk_bytes", [61, 64, 67, 4096])
@pytest.mark.parametrize(
    "content",
    [
        "\r\n\r\n".join(json.dumps(row) for row in ROWS),
        "\ufeff" + json.dumps(ROWS, ensure_ascii=False),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_json_gives_one_payload_an_object(save, monkeypatch, content, chunk_bytes):
    monkeypatch.setattr(json_files, "CHUNK_BYTES", chunk_bytes)
    batches = read_files([save(content)], Files())
    assert [json.loads(data) for batch in batches for data in batch.events.payloads] == ROWS


def test_a_damaged_json_line_is_passed_on_but_not_sampled(save):
    path = save('{"a": \n{"a": 2}\n')
    (batch,) = read_files([path], Files())
    assert batch.events.payloads == [b'{"a":', b'{"a": 2}']
    assert sample_events([path], Files()) == [{"a": 2}]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_avro_gives_bare_datums_and_the_writers_schema(save, codec):
    path = save(avro_of(500, codec))
    (batch,) = read_files([path], Files())
    assert batch.events.schemas == {b"": SCHEMA}
    assert batch.events.payloads[:3] == [b"\x00", b"\x02", b"\x04"]
    assert sample_events([path], Files()) == [{"id": n} for n in range(500)]


@pytest.mark.parametrize("codec", ["snappy", "zstandard"])
def test_avro_codecs_need_no_further_package(save, monkeypatch, codec):
    def write_block(encoder, block, level):
        packed = pa.compress(block, codec.replace("zstandard", "zstd"), asbytes=True)
        encoder.write_bytes(packed + (zlib.crc32(block).to_bytes(4) if codec == "snappy" else b""))

    monkeypatch.setitem(_write_py.BLOCK_WRITERS, codec, write_block)
    sink = io.BytesIO()
    events = [{"id": n} for n in range(500)]
    _write_py.writer(sink, SCHEMA, events, codec)
    assert sample_events([save(sink.getvalue())], Files()) == events


def test_parquet_keeps_its_types_and_nesting(save):
    path = save(parquet_of([{"User": {"age": 7}, "a.b": 1.5, "cart": [{"sku": "x"}], "n": 1}]))
    assert rows_of(path, ["User.age", "a.b", "cart.sku"]) == [
        {"User": {"age": 7}, "a.b": 1.5, "cart": [{"sku": "x"}]}
    ]
    assert rows_of(path, ["user.age"]) == [{"user": {"age": 7}}]
    with pytest.raises(DataError, match=r'did you mean "User\.age"'):
        rows_of(path, ["User.aeg"])


def test_reading_does_not_import_pandas(save, tmp_path):
    times = pa.array([datetime(2024, 1, 1)], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"at": times}), tmp_path / "times")
    paths = [save("a;b\n1,5;13/01/2024\n;\n2,5;14/01/2024\n"), str(tmp_path / "times")]
    script = (
        "import sys; from streamgrad.autoconfig.sampling import Files, sample_events;"
        "print(len(sample_events(sys.argv[1:], Files())), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).split() == [
        b"3",
        b"False",
    ]
