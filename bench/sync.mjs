// One workload, side by side: each change is made once, and then each side syncs it from a slot of its own.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { folderBytes, inProject, timed, timedCommand, typical } from "./measure.mjs";
import { insertWide } from "./workloads.mjs";

/** Work that takes longer than this is repeated only `repeats.slow` times. */
const SLOW_SECONDS = 10;

function ourSide({ url, folder, plugin }, { name, settings }) {
  const lake = join(folder, "ours");
  writeFileSync(
    join(folder, "pg2delta.yaml"),
    JSON.stringify({ source: { url, slot: "ours", plugin }, lake, tables: { [name]: settings } }),
  );
  const run = async (...args) => {
    const { report, ...figures } = await timedCommand("pg2delta", ["sync", ...args], { cwd: folder });
    return { ...figures, timings: report.timings, strategy: report.tables[0].strategy };
  };
  // `verify` compares every value, and fails if one differs. A change still pending would be no fault of it, so look.
  const check = async () => {
    const { report } = await timedCommand("pg2delta", ["verify"], { cwd: folder });
    if (report.tables[0].status !== "equal") throw new Error("our lake is behind its source");
  };
  return { slot: "ours", lake, load: run, sync: run, check };
}

/** Without a setting of some machines that slows numpy down, which pyarrow imports. */
function pythonEnvironment() {
  const { OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, ...env } = process.env;
  return env;
}

/** It only loads, and has no slot. */
function adbcSide({ url, folder, adbc }, workload) {
  const lake = join(folder, "adbc");
  const run = async (verb) => {
    const job = JSON.stringify({ ...workload.peer, url, table: lake, verb });
    const { seconds, stdout } = await timed(adbc, [inProject("bench/adbc.py"), job], { env: pythonEnvironment() });
    return { seconds, ...JSON.parse(stdout) };
  };
  const check = async () => {
    if ((await run("count")).rows !== workload.rows) throw new Error("ADBC's files lack rows of the source");
  };
  return { lake, load: () => run("load"), check };
}

function peerSide({ url, folder, python, db, sources }, workload) {
  const lake = join(folder, "peer");
  const job = JSON.stringify({ ...workload.peer, url, slot: "peer", table: lake });
  const env = pythonEnvironment();
  const run = async (verb) => {
    const { seconds, stdout } = await timed(python, [inProject("bench/peer.py"), verb, job], { env });
    return { seconds, ...JSON.parse(stdout) };
  };
  const check = async () => {
    const { changed, peer } = workload;
    const expected = await db.one(
      `select count(*) as rows, round(1000 * coalesce(sum(${changed}), 0)) as sum from (${peer.query}\n) as q`,
    );
    const found = { rows: 0, sum: 0 };
    for await (const row of (await sources.DeltaTable.open(lake)).rows({ columns: [changed] })) {
      found.rows++;
      found.sum += Math.round(1000 * Number(row[changed]));
    }
    if (`${found.rows} ${found.sum}` !== `${expected.rows} ${expected.sum}`)
      throw new Error("the peer's lake differs from its source");
  };
  return { slot: "peer", lake, load: () => run("load"), sync: () => run("sync"), check };
}

/** `context` has a connection `db` to an empty database at `url`, and an empty `folder`. */
export async function benchSync(context, workload) {
  const { db, url, python, repeats } = context;
  mkdirSync(context.folder, { recursive: true });
  await workload.create(db);
  await db.query("vacuum (freeze, analyze)");
  const sides = {
    ours: ourSide(context, workload),
    ...(python && workload.rows <= 1e6 && { peer: peerSide(context, workload) }),
  };
  const loaders = { ...sides, ...(context.adbc && { adbc: adbcSide(context, workload) }) };

  /** Times `work` on each side after each `prepare`, and checks each side's result at the end. */
  const compare = async (count, prepare, work, among = sides) => {
    const runs = Object.fromEntries(Object.keys(among).map((name) => [name, []]));
    const isSlow = () => Object.values(runs).some(([first]) => first.seconds > SLOW_SECONDS);
    for (let turn = 0; turn < count && !(turn >= repeats.slow && isSlow()); turn++) {
      await prepare(turn);
      // Whoever goes second finds the server's caches warm.
      for (const [name, side] of turn % 2 ? Object.entries(among).reverse() : Object.entries(among)) {
        mkdirSync(side.lake, { recursive: true });
        const before = folderBytes(side.lake);
        // The other side's reads leave WAL unflushed, and the peer's peek would wait seconds for its last record.
        await db.query("select pg_logical_emit_message(true, 'bench', '')");
        const run = await work(side);
        const retained = await db.one(
          "select (pg_current_wal_lsn() - restart_lsn)::float8 as bytes from pg_replication_slots where slot_name = $1",
          [side.slot],
        );
        runs[name].push({ ...run, bytesWritten: folderBytes(side.lake) - before, walRetained: retained?.bytes });
      }
    }
    for (const side of Object.values(among)) await side.check();
    return Object.fromEntries(Object.entries(runs).map(([name, all]) => [name, typical(all)]));
  };
  const startAfresh = async () => {
    await db.query(
      "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()",
    );
    await db.query("checkpoint");
    for (const { lake } of Object.values(loaders)) rmSync(lake, { recursive: true, force: true });
  };
  // A slot's restart point trails until a checkpoint, and until then every peek reads the old WAL again.
  const settle = async () => {
    for (let round = 0; round < 2; round++) {
      await db.query("checkpoint");
      for (const side of Object.values(sides)) await side.sync();
    }
  };
  const alone = async (count, work) => {
    const runs = [];
    for (let turn = 0; turn < count; turn++) runs.push(await work());
    return typical(runs);
  };

  const result = { kind: workload.kind, rows: workload.rows };
  const copy = ["-Xq", "-d", url, "-o", devNull, "-c", `copy (${workload.peer.query}\n) to stdout (format binary)`];
  result.copy = { seconds: (await alone(repeats.slow, () => timed("psql", copy))).seconds };
  result.firstLoad = await compare(repeats.load, startAfresh, (side) => side.load(), loaders);
  result.fullReload = await alone(repeats.slow, () => sides.ours.sync("--full"));
  await settle();
  result.oneRow = await compare(
    repeats.quick,
    (turn) => db.query(workload.changeOne(workload.rows, turn)),
    (side) => side.sync(),
  );

  if (workload.kind === "narrow" && workload.rows === 1e6) {
    const [idle, bare] = [[], []];
    for (let turn = 0; turn < 3 * repeats.quick; turn++) {
      idle.push({
        seconds: (await timed(process.execPath, [inProject("dist/pg2delta.cjs"), "sync"], { cwd: context.folder }))
          .seconds,
      });
      bare.push({ seconds: (await timed(process.execPath, ["-e", "0"])).seconds });
    }
    result.nothingPending = { ours: typical(idle), bareNode: typical(bare) };
    const scatter = (turn) => db.query(`update t set revision = revision + 1 where id % 9973 = ${2700 + turn}`);
    result.scatteredRows = await compare(repeats.load, scatter, (side) => side.sync());
    const changeMany = async (turn) => {
      await db.query("vacuum t");
      await settle();
      await db.query(`update t set revision = revision + 1 where id % 5 = ${turn % 5}`);
    };
    result.manyRows = await compare(repeats.slow, changeMany, (side) => side.sync());
  }
  if (workload.kind === "wide" && workload.rows === 10_000) {
    // Inserted and deleted again, so that the run is all peek.
    await insertWide(db, 1e6, 1e6 + 4999);
    await db.query("delete from t where id >= 1e6");
    result.widePeek = await sides.ours.sync();
    await insertWide(db, 2e6, 2e6 + 4999);
    result.wideInserts = await sides.ours.sync();
    await sides.ours.check();
  }
  return result;
}
