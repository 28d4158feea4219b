import { execFile } from "node:child_process";
import { promisify } from "node:util";

const PRELUDE = `
import json, os, sys
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
args = json.loads(sys.argv[1])
def query(table, sql):
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all()).to_pylist()
result = None
`;

// delta-rs can abort while the interpreter shuts down, after a correct result.
const ENDING = `
print(json.dumps(result, default=str), flush=True)
os._exit(0)
`;

/** Runs a script under $PYTHON, with `args`, pyarrow, delta-rs and `query` at hand, and gives its `result`. */
export async function python(script, args = {}) {
  const indent = /^\n( *)/.exec(script)?.[1] ?? "";
  const source = PRELUDE + script.replaceAll(`\n${indent}`, "\n") + ENDING;
  const run = promisify(execFile);
  const { stdout } = await run(process.env.PYTHON ?? "python3", ["-c", source, JSON.stringify(args)], {
    maxBuffer: 2 ** 28,
  });
  return JSON.parse(stdout);
}
