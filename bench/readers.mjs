// How quickly DuckDB and Polars read our files, and how large they are, beside pyarrow's. $PYTHON must have all three.
import { join } from "node:path";
import { inProject, timed, timedCommand } from "./measure.mjs";

const ROWS = 1_000_000;
const DISTINCT = { status: 4, country: 30, channel: 6, category: 100 };

export async function benchReaders({ server, sources, folder }) {
  const python = process.env.PYTHON ?? "python3";
  if (!(await timed(python, ["-c", "import duckdb, polars, pyarrow"]).catch(() => undefined))) {
    console.error(
      `${python} lacks duckdb, polars or pyarrow, so readers are left out. Set PYTHON to one that has them.`,
    );
    return undefined;
  }
  const run = (database, sql) => sources.withConnection(`${server}/${database}`, {}, (db) => db.query(sql));
  const columns = Object.entries(DISTINCT).map(
    ([name, count]) => `'${name} ' || floor(random() * ${count}) as ${name}`,
  );
  await run("postgres", "create database readers");
  await run(
    "readers",
    `select setseed(0);
     create table t as select g::bigint as id, ${columns} from generate_series(1, ${ROWS}) as g;
     alter table t add primary key (id); analyze t`,
  );
  const lake = join(folder, "readers");
  await timedCommand("pg2delta", ["sync", "--source", `${server}/readers`, "--lake", lake, "--table", "t"], {
    cwd: folder,
  });
  await run("postgres", "drop database readers with (force)");

  const { files } = await sources.DeltaTable.open(join(lake, "t"));
  const paths = [join(lake, "pyarrow.parquet"), ...files.map(({ path }) => join(lake, "t", path))];
  const { stdout } = await timed(python, [inProject("bench/readers.py"), ...paths]);
  return { rows: ROWS, files: files.length, ...JSON.parse(stdout) };
}

export function readerGoals(readers) {
  const ratio = (sides) => sides?.ours / sides?.pyarrow;
  return [
    ["DuckDB groups 1M rows: time over pyarrow's file", ratio(readers?.duckdb), "<=", 1.5],
    ["Polars groups 1M rows: time over pyarrow's file", ratio(readers?.polars), "<=", 1.5],
    ["Those rows without _checksum: size over pyarrow's file", ratio(readers?.bytes), "<=", 1.1],
  ];
}
