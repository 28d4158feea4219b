import { execFile } from "node:child_process";
import { promisify } from "node:util";

const PRELUDE = `
import json, os, sys
import pyarrow as pa
args = json.loads(sys.argv[1])
result = None
`;

const DELTA = `
from deltalake import DeltaTable, QueryBuilder, write_deltalake
def query(table, sql):
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all()).to_pylist()
`;

const ICEBERG = `
from pyiceberg.table import StaticTable
table = StaticTable.from_metadata(args["table"] + "/_iceberg", args.get("properties", {}))
`;

// delta-rs can abort while the interpreter shuts down, after a correct result.
const ENDING = `
print(json.dumps(result, default=str), flush=True)
os._exit(0)
`;

/** Runs a script under $PYTHON, with `args`, pyarrow, delta-rs and `query` at hand, and gives its `result`. */
export function python(script, args = {}) {
  return runScript(process.env.PYTHON, DELTA, script, args);
}

/** The same under $ICEBERG_PYTHON, with pyiceberg's `table` for the Delta table at `args.table`. */
export function pyiceberg(script, args) {
  return runScript(process.env.ICEBERG_PYTHON, ICEBERG, script, args);
}

async function runScript(program, imports, script, args) {
  const indent = /^\n( *)/.exec(script)?.[1] ?? "";
  const source = PRELUDE + imports + script.replaceAll(`\n${indent}`, "\n") + ENDING;
  const run = promisify(execFile);
  const { stdout } = await run(program ?? "python3", ["-c", source, JSON.stringify(args)], {
    maxBuffer: 2 ** 28,
  });
  return JSON.parse(stdout);
}
