"""The same job in Python: psycopg with COPY, and a delta-rs MERGE narrowed by a partition predicate.

It is written to be quick rather than complete. It keeps no checksum or state, takes no lock or snapshot,
watches one table, and does not fsync.
"""

import json
import sys
import time

import psycopg
import pyarrow as pa
import pyarrow.csv
from deltalake import DeltaTable, WriterProperties, write_deltalake
from peak import peak_bytes

TYPES = {
    16: pa.bool_(), 20: pa.int64(), 21: pa.int16(), 23: pa.int32(), 700: pa.float32(), 701: pa.float64(),
    1082: pa.date32(), 1184: pa.timestamp("us", "UTC"),
}
ZSTD = WriterProperties(compression="ZSTD", compression_level=1)

job = json.loads(sys.argv[2])
timings = {}
last = time.perf_counter()


def lap(phase):
    global last
    now = time.perf_counter()
    timings[phase] = 1000 * (now - last)
    last = now


def fetch(db, where):
    select = f"select * from ({job['query']}\n) as q where {where}"
    types = {
        c.name: pa.decimal128(c.precision, c.scale) if c.precision and c.type_code == 1700 else TYPES.get(c.type_code, pa.string())
        for c in db.execute(f"select * from ({job['query']}\n) as q limit 0").description
    }
    text = bytearray()
    with db.cursor().copy(f"copy ({select}) to stdout (format csv, header)") as copy:
        for row in copy:
            text += row
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types, true_values=["t"], false_values=["f"], null_values=[""],
            strings_can_be_null=True, quoted_strings_can_be_null=False,
        ),
    )


def first_load(db):
    db.execute("select pg_create_logical_replication_slot(%s, 'test_decoding')", [job["slot"]])
    rows = fetch(db, "true")
    lap("fetch")
    write_deltalake(job["table"], rows, partition_by=[job["partition"]], engine="rust", writer_properties=ZSTD)
    lap("merge")


def sync(db):
    key, partition = job["key"], job["partition"]
    (position,) = db.execute("select pg_current_wal_flush_lsn()").fetchone()
    # The key is cut out on the server, so no payload reaches Python.
    (keys,) = db.execute(
        """select array_agg(distinct split_part(split_part(left(data, 200), %s, 2), ' ', 1)::bigint)::text
           from pg_logical_slot_peek_changes(%s, %s, null) where starts_with(data, %s)""",
        [f" {job['follow_column']}[{job['follow_type']}]:", job["slot"], position, f"table public.{job['follow_table']}: "],
    ).fetchone()
    lap("peek")
    if keys:
        rows = fetch(db, f"{key} = any('{keys}'::bigint[])")
        lap("fetch")
        partitions = ", ".join(map(str, rows[partition].unique().to_pylist()))
        predicate = f"t.{partition} in ({partitions}) and t.{partition} = s.{partition} and t.{key} = s.{key}"
        merge = DeltaTable(job["table"]).merge(rows, predicate, source_alias="s", target_alias="t", writer_properties=ZSTD)
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
        lap("merge")
    db.execute("select pg_replication_slot_advance(%s, %s)", [job["slot"], position])
    lap("confirm")


with psycopg.connect(job["url"], autocommit=True, options="-c timezone=UTC") as connection:
    lap("prepare")
    {"load": first_load, "sync": sync}[sys.argv[1]](connection)
print(json.dumps({"timings": timings, "peakBytes": peak_bytes()}))
