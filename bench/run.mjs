// The benchmark, on a throw-away cluster and folders. docs/performance.md has the method.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { chart } from "./chart.mjs";
import { judge } from "./goals.mjs";
import { inProject, loadSources, timed } from "./measure.mjs";
import { benchSync } from "./sync.mjs";
import { council, narrow, wide } from "./workloads.mjs";

const PEER_VERSION = "0.18.2";
const PEER_ENV = inProject(".tools/peer");

const { values: flags } = parseArgs({
  options: {
    large: { type: "boolean", default: false },
    "soak-minutes": { type: "string", default: "60" },
    only: { type: "string", default: "" },
    plugin: { type: "string", default: "test_decoding" },
    python: { type: "string", default: join(PEER_ENV, "bin/python") },
    adbc: { type: "string", default: inProject(".tools/adbc/bin/python") },
    out: { type: "string", default: inProject("bench/results") },
  },
});
const wanted = (name) => !flags.only || flags.only.split(",").some((part) => `${name}-`.startsWith(`${part}-`));

async function findPeer() {
  const script = "import deltalake, psycopg, pyarrow; print(deltalake.__version__)";
  const version = await timed(flags.python, ["-c", script]).then(
    ({ stdout }) => stdout.trim(),
    () => undefined,
  );
  if (version === PEER_VERSION) return flags.python;
  console.error(`No Python with deltalake ${PEER_VERSION} at ${flags.python}, so the peer is left out. To add it:
  micromamba create -y -p .tools/peer -c conda-forge python=3.11 deltalake=${PEER_VERSION} "pyarrow<18" psycopg psycopg-c`);
  return undefined;
}

async function findAdbc() {
  const script =
    "import adbc_driver_postgresql as d, pyarrow; print(f'ADBC {d.__version__}, pyarrow {pyarrow.__version__}')";
  return timed(flags.adbc, ["-c", script]).then(
    ({ stdout }) => ({ python: flags.adbc, versions: stdout.trim() }),
    () =>
      console.error(`No Python with ADBC at ${flags.adbc}, so that peer is left out. To add it:
  micromamba create -y -p .tools/adbc -c conda-forge python=3.10 pyarrow adbc-driver-postgresql importlib_resources`),
  );
}

const sources = await loadSources(
  "test/support/cluster.ts",
  "src/postgres/connection.ts",
  "test/support/meter.ts",
  "src/commands/sync.ts",
  "src/config/load.ts",
  "src/storage/open.ts",
  ...["checkpoint-writer", "commit", "files", "paths", "properties", "snapshot"].map((it) => `src/delta/log/${it}.ts`),
  "src/delta/table.ts",
  "src/columnar/values.ts",
  "src/parquet/native/chunk.ts",
  "apps/conselhos/src/database/migrate.ts",
  "apps/conselhos/src/demo/demo.ts",
);
// Without its bytecode cache the peer would compile modules at every start.
delete process.env.PYTHONDONTWRITEBYTECODE;
const python = await findPeer();
const adbc = await findAdbc();
const folder = mkdtempSync(join(tmpdir(), "pg2delta-bench-"));
// Extra certificates slow every start of Node, which would flatter the ratio to a bare one.
for (const name of Object.keys(process.env))
  if (/^(PG(?!_BIN)|CONSELHOS_|NODE_(EXTRA_CA_CERTS|OPTIONS))/.test(name)) delete process.env[name];
process.env.XDG_STATE_HOME = join(folder, "state");
const cluster = await sources.startCluster({
  fsync: "on",
  max_wal_size: "8GB",
  max_slot_wal_keep_size: "20GB",
  autovacuum: "off",
});
const cleanUp = () => cluster.stop().finally(() => rmSync(folder, { recursive: true, force: true }));
process.once("SIGINT", () => cleanUp().finally(() => process.exit(130)));
// The cluster's own psql, where there is one beside the server.
process.env.PATH = `${cluster.bin}:${process.env.PATH}`;

try {
  const admin = await sources.Connection.open(`${cluster.url}/postgres`);
  const { server_version: postgres } = await admin.one("show server_version");
  const machine = {
    cpu: cpus()[0].model,
    cores: availableParallelism(),
    memoryBytes: totalmem(),
    node: process.version,
    postgres,
  };
  const results = {
    machine,
    plugin: flags.plugin,
    peer: python ? `deltalake ${PEER_VERSION}` : null,
    adbc: adbc?.versions ?? null,
    sync: [],
  };

  const sizes = [1e4, 1e5, 1e6, ...(flags.large ? [1e7] : [])];
  for (const workload of [council(1, sources), council(100, sources), wide(311), wide(1e4), ...sizes.map(narrow)]) {
    const name = `${workload.kind}-${workload.rows}`;
    if (!wanted(name)) continue;
    console.error(`${name}…`);
    await admin.query("create database bench");
    const context = {
      url: `${cluster.url}/bench`,
      folder: join(folder, name),
      plugin: flags.plugin,
      python,
      adbc: adbc?.python,
      sources,
    };
    const repeats = workload.rows > 1e6 ? { slow: 1, load: 1, quick: 9 } : { slow: 3, load: 5, quick: 9 };
    await sources.withConnection(context.url, {}, async (db) =>
      results.sync.push(await benchSync({ ...context, db, repeats }, workload)),
    );
    await admin.query("drop database bench with (force)");
    rmSync(context.folder, { recursive: true });
  }
  await admin.close();
  for (const [name, entry] of Object.entries({
    encoder: "benchEncoder",
    readers: "benchReaders",
    load: "benchLoad",
    dou: "benchDou",
    watch: "benchWatch",
    lake: "benchLake",
    pipeline: "benchPipeline",
    pgbench: "benchPgbench",
    queries: "benchQueries",
    changes: "benchChanges",
  })) {
    if (!wanted(name) && !flags.only.includes(`${name}-`)) continue;
    console.error(`${name}…`);
    results[name] = await (await import(`./${name}.mjs`))[entry]({
      server: cluster.url,
      sources,
      folder,
      large: flags.large,
      soakSeconds: 60 * Number(flags["soak-minutes"]),
      wanted,
    });
  }

  results.goals = judge(results);
  mkdirSync(flags.out, { recursive: true });
  writeFileSync(join(flags.out, "results.json"), `${JSON.stringify(results, null, 2)}\n`);
  const narrowResults = results.sync.filter(({ kind }) => kind === "narrow");
  if (narrowResults.length > 1) writeFileSync(join(flags.out, "cost.svg"), chart(narrowResults));
  const ms = (run) => (run ? Math.round(1000 * run.seconds) : "-");
  console.table(
    results.sync.map(({ kind, rows, oneRow, firstLoad, fullReload, copy }) => ({
      table: `${kind} ${rows}`,
      "1 row, ms": ms(oneRow.ours),
      "peer's": ms(oneRow.peer),
      "first load": ms(firstLoad.ours),
      "peer's load": ms(firstLoad.peer),
      ADBC: ms(firstLoad.adbc),
      "--full": ms(fullReload),
      COPY: ms(copy),
    })),
  );
  console.table(results.goals);
  console.log(`Every figure is in ${join(flags.out, "results.json")}.`);
} finally {
  await cleanUp();
}
