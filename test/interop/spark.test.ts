// Spark's Parquet reader on our data files and checkpoints. `make spark-test` runs it. Delta's own Spark package is not used.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { asLines } from "../support/pipeline.js";
import { plainPipeline, sourceLines } from "./engines.js";
import { EVERY_TYPE, FILTERED, selectAsText } from "./every-type.js";

const prefix = process.env.SPARK_PREFIX;

/** Finds the live files in the checkpoint, as a Delta reader would, and runs each query over them. */
const PROGRAM = `
import json, sys
from urllib.parse import unquote
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType
table, checkpoint, *queries = sys.argv[1:]
builder = SparkSession.builder.master("local[1]")
for name, value in {"ui.enabled": "false", "driver.bindAddress": "127.0.0.1", "driver.host": "127.0.0.1",
                    "sql.shuffle.partitions": "1", "sql.session.timeZone": "UTC"}.items():
    builder = builder.config("spark." + name, value)
spark = builder.getOrCreate()
actions = spark.read.parquet(checkpoint).collect()
[schema] = [json.loads(row.metaData.schemaString) for row in actions if row.metaData]
files = [table + "/" + unquote(row.add.path) for row in actions if row.add]
spark.read.schema(StructType.fromJson(schema)).parquet(*files).createTempView("kinds")
print(json.dumps([spark.sql(query).collect() for query in queries]))
`;

test.skipIf(!prefix)(
  "Spark reads every type, old dates too, with default settings (make spark-test)",
  { timeout: 900_000 },
  async () => {
    const p = await plainPipeline();
    await p.sql(EVERY_TYPE);
    p.mirror("kinds", { timestamp_ntz: true });
    await p.sync();
    for (let id = 10; id < 20; id++) {
      await p.sql(`update kinds set t = 'ação 300' where id = ${id}`);
      await p.sync();
    }
    const table = join(p.lake, "kinds");
    const checkpoint = join(table, "_delta_log/00000000000000000010.checkpoint.parquet");
    const python = join(prefix, "bin/python");
    const env = {
      PATH: process.env.PATH,
      JAVA_HOME: join(prefix, "lib/jvm"),
      JAVA_TOOL_OPTIONS: "-XX:TieredStopAtLevel=1",
      PYSPARK_PYTHON: python,
      SPARK_LOCAL_IP: "127.0.0.1",
      SPARK_LOCAL_HOSTNAME: "localhost",
    };
    const args = ["-c", PROGRAM, table, checkpoint, selectAsText("spark"), FILTERED];
    const { stdout } = await promisify(execFile)(python, args, { cwd: p.folder, env, maxBuffer: 2 ** 28 });
    const [rows, filtered] = JSON.parse(stdout).map(asLines);
    expect(rows).toEqual(await sourceLines(p, selectAsText("postgres")));
    expect(filtered).toEqual(await sourceLines(p, FILTERED));
  },
);
