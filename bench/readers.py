"""Groups the given Parquet files with DuckDB and Polars, beside one file of the same rows that pyarrow wrote."""

import json
import os
import statistics
import sys
import time

import duckdb
import polars
import pyarrow
import pyarrow.parquet as pq

RUNS = 15
GROUP_BY = ["status", "country", "channel", "category"]


def with_duckdb(files):
    return duckdb.read_parquet(files).aggregate(", ".join([*GROUP_BY, "count(*)"])).fetchall()


def with_polars(files):
    return polars.scan_parquet(files).group_by(GROUP_BY).len().collect()


def seconds(read, sides):
    """Each side's median, the sides taking turns."""
    times = {side: [] for side in sides}
    for _ in range(RUNS):
        for side, files in sides.items():
            start = time.perf_counter()
            read(files)
            times[side].append(time.perf_counter() - start)
    return {side: statistics.median(runs) for side, runs in times.items()}


def bytes_without_checksum(file):
    footer = pq.read_metadata(file)
    column = footer.schema.names.index("_checksum")
    chunks = (footer.row_group(group).column(column) for group in range(footer.num_row_groups))
    return os.path.getsize(file) - sum(chunk.total_compressed_size for chunk in chunks)


theirs, *ours = sys.argv[1:]
pq.write_table(pq.read_table(ours).drop_columns("_checksum"), theirs, compression="zstd")
assert sorted(with_duckdb(ours)) == sorted(with_duckdb([theirs]))
sides = {"ours": ours, "pyarrow": [theirs]}
result = {
    "versions": {module.__name__: module.__version__ for module in (duckdb, polars, pyarrow)},
    "bytes": {"ours": sum(map(bytes_without_checksum, ours)), "pyarrow": os.path.getsize(theirs)},
    "duckdb": seconds(with_duckdb, sides),
    "polars": seconds(with_polars, sides),
}
print(json.dumps(result))
