"""A first load alone, by the fastest means here: ADBC's Postgres driver streams Arrow batches into pyarrow.

It writes Parquet in Hive folders and nothing else: no log, slot, checksum or fsync.
"""

import json
import sys

import adbc_driver_postgresql.dbapi as adbc
import pyarrow.dataset as ds
from peak import peak_bytes

job = json.loads(sys.argv[1])
if job["verb"] == "count":
    print(json.dumps({"rows": ds.dataset(job["table"], partitioning="hive").count_rows()}))
    sys.exit()

with adbc.connect(job["url"]) as connection, connection.cursor() as cursor:
    cursor.execute(job["query"])
    ds.write_dataset(
        cursor.fetch_record_batch(),
        job["table"],
        format="parquet",
        partitioning=[job["partition"]],
        partitioning_flavor="hive",
        file_options=ds.ParquetFileFormat().make_write_options(compression="zstd", compression_level=1),
    )
print(json.dumps({"peakBytes": peak_bytes()}))
