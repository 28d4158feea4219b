// Shapes of table that are hard on the lake's side, each at a size and at ten times that. Most figures are counts.
import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { median } from "./measure.mjs";
import { benchShapes, round } from "./shapes.mjs";

const MB = 2 ** 20;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const uuid = (n) => `md5((${n})::text)::uuid`;
const updateAccounts = (rows, count) => `update t set balance = balance + 1
  where id = any(array(select 1 + floor(random() * ${rows})::int from generate_series(1, ${count})))`;

/** Loads pgbench's accounts, with deletion vectors. Returns a function that updates random ones, and syncs them. */
async function accounts({ sql, sync, configure }, rows) {
  await sql(`create table t (id int primary key, branch int, balance int, filler char(84));
    insert into t select g, g / 100000, 0, '' from generate_series(1, ${rows}) as g; select setseed(0)`);
  configure({ deletion_vectors: true });
  await sync();
  return async (count) => {
    await sql(updateAccounts(rows, count));
    return sync();
  };
}

/** Each commit updates 25 rows, as a watch at 100 a second does. */
async function vectors(context, rows) {
  const update = await accounts(context, rows);
  const files = () => readdirSync(join(context.lake, "t"), { recursive: true }).length;
  const [before, syncs] = [files(), 100];
  for (let run = 0; run < syncs; run++) await update(25);
  return { rows, filesPerSync: round((files() - before) / syncs) };
}

/** What such a commit costs as the table ages. Each hour's 360,000 updates are made in large batches, to save time. */
async function aging(context, hours) {
  const update = await accounts(context, 1e6);
  const ages = [];
  for (let hour = 0; hour <= hours; hour++) {
    for (let batch = 0; hour > 0 && batch < 30; batch++) await update(12_000);
    const [requests, cpuMs] = [[], []];
    for (let run = 0; run < 30; run++) {
      const before = process.cpuUsage();
      requests.push((await update(25)).requests.length);
      cpuMs.push(sum(Object.values(process.cpuUsage(before))) / 1000);
    }
    const files = (await context.sources.DeltaTable.open(join(context.lake, "t"))).files.length;
    ages.push({ hour, files, requests: median(requests), cpuMs: round(median(cpuMs)) });
  }
  console.table(ages);
  return { ages };
}

/** Twenty one-row syncs, each a process. They are the worst twenty: ten end the checkpoint interval. */
async function tombstones({ sql, sync, command, configure, lake, sources }, count) {
  await sql("create table t (id int primary key, n int); insert into t select g, 0 from generate_series(1, 1000) as g");
  configure({});
  await sync();
  let { storage, snapshot } = await sources.DeltaTable.open(join(lake, "t"));
  const commit = async (actions) => {
    ({ snapshot } = await sources.commit(storage, snapshot, actions, { operation: "OPTIMIZE" }));
  };
  for (let left = count; left > 0; left -= 25_000) {
    const file = () => ({ path: `part-${randomUUID()}.pg2delta.zstd.parquet`, partitionValues: {}, size: 1e6 });
    await commit(Array.from({ length: 25_000 }, () => ({ remove: sources.removeAction(file(), false) })));
    await sources.writeCheckpoint(storage, snapshot);
    snapshot = await sources.loadSnapshot(storage);
  }
  for (let left = sources.checkpointInterval(snapshot.metadata, count) - 10; left > 0; left--) await commit([]);
  await sync();
  const runs = [];
  for (let run = 0; run < 20; run++) {
    await sql("update t set n = n + 1 where id = 1");
    runs.push(await command("sync"));
  }
  const { version } = (await sources.loadSnapshot(storage)).checkpoint;
  const checkpointMB = round((await storage.stat(sources.checkpointPath(version))).size / MB);
  const peakMB = round(Math.max(...runs.map(({ peakBytes }) => peakBytes)) / MB);
  return { tombstones: count, seconds: round(sum(runs.map(({ seconds }) => seconds))), peakMB, checkpointMB };
}

/** The cost of one insert, and of one update, with a UUID key over 365 partitions. */
async function partitions({ sql, sync, configure }, rows) {
  await sql(`create table t (id uuid primary key, day date, v text);
    insert into t select ${uuid("g")}, date '2025-01-01' + g % 365, 'v' from generate_series(1, ${rows}) as g`);
  configure({ partition_by: "day" });
  await sync();
  const costs = [];
  for (let run = 1; run <= 12; run++) {
    await sql(`insert into t values (${uuid(-run)}, date '2025-01-01' + ${run}, 'new')`);
    costs.push(await sync({ latencyMs: 30 }));
  }
  await sql(`update t set v = 'new' where id = ${uuid(100)}`);
  const update = await sync({ latencyMs: 30 });
  return {
    rows,
    insertRequests: Math.max(...costs.map(({ requests }) => requests.length)),
    insertRoundTrips: costs.at(-1).roundTrips,
    updateRequests: update.requests.length,
    updateRoundTrips: update.roundTrips,
  };
}

/** Sixty syncs of 500 inserts with UUID keys, then `optimize`. */
async function inserts({ sql, sync, command, configure, lake, sources }, rows) {
  const insert = (from, to) =>
    sql(`insert into t select ${uuid("g")}, md5(g || 'v') from generate_series(${from}, ${to}) as g`);
  await sql("create table t (id uuid primary key, v text)");
  await insert(1, rows);
  configure({});
  await sync();
  const costs = [];
  for (let run = 0; run < 60; run++) {
    await insert(rows + 500 * run + 1, rows + 500 * run + 500);
    costs.push(await sync());
  }
  const overlap = async () => {
    const ranges = (await sources.DeltaTable.open(join(lake, "t"))).files.map(({ stats }) => JSON.parse(stats));
    const holding = (key) => ranges.filter(({ minValues, maxValues }) => minValues.id <= key && key <= maxValues.id);
    return Math.max(...ranges.map(({ minValues }) => holding(minValues.id).length));
  };
  const filesPerKey = await overlap();
  await command("optimize");
  const dataKBReadPerSync = round(sum(costs.map(({ dataBytesRead }) => dataBytesRead)) / costs.length / 1024);
  return { rows, dataKBReadPerSync, filesPerKey, afterOptimize: await overlap() };
}

/** Peak memory of a first load and of a reconcile, with 300 columns over 365 interleaved partitions. */
async function columns({ sql, command, configure, lake, sources }, rows) {
  const values = Array.from({ length: 298 }, (_, n) => `hashint4(g + ${n}) % 1000 as c${n}`);
  await sql(`create table t as select g as id, date '2025-01-01' + g % 365 as day, ${values}
    from generate_series(1, ${rows}) as g; alter table t add primary key (id)`);
  configure({ partition_by: "day" });
  const loadMB = round((await command("sync")).peakBytes / MB);
  const files = (await sources.DeltaTable.open(join(lake, "t"))).files.length;
  return { rows, loadMB, files, reconcileMB: round((await command("sync", "--full")).peakBytes / MB) };
}

/** Peak memory of a reconcile of 40 columns in very many files, which stand for the footers of a very large table. */
async function footers({ sql, command, configure }, files) {
  const values = Array.from({ length: 38 }, (_, n) => `hashint4(g + ${n}) as c${n}`);
  await sql(`create table t as select g as id, g / 20 as part, ${values} from generate_series(0, ${20 * files - 1}) as g;
    alter table t add primary key (id)`);
  configure({ partition_by: "part" });
  await command("sync");
  return { files, reconcileMB: round((await command("sync", "--full")).peakBytes / MB) };
}

/** The processor time of a first load of 20,000 rows, by its number of columns. */
async function width({ sql, command, configure }, columns) {
  const values = Array.from({ length: columns - 1 }, (_, n) => `hashint4(g + ${n}) % 1000 as c${n}`);
  await sql(`create table t as select g as id, ${values} from generate_series(1, 20000) as g;
    alter table t add primary key (id)`);
  configure({});
  const { cpuSeconds, peakBytes } = await command("sync");
  return { columns, cpuSeconds: round(cpuSeconds), peakMB: round(peakBytes / MB) };
}

/** Peak memory of loading one value that does not compress, and of replacing it. */
async function value({ sql, command, configure }, valueMB) {
  await sql(`create table t (id int primary key, v bytea); alter table t alter v set storage external;
    insert into t select 1, string_agg(sha512(int8send(g)), '') from generate_series(1, ${(valueMB * MB) / 64}) as g`);
  configure({});
  const loadMB = round((await command("sync")).peakBytes / MB);
  await sql("update t set v = v || '!'");
  return { valueMB, loadMB, updateMB: round((await command("sync")).peakBytes / MB) };
}

/** The processor time of syncing 1,000 random accounts, with deletion vectors. Each sync is a process. */
async function scattered(context, rows) {
  await accounts(context, rows);
  const runs = [];
  for (let run = 0; run < 5; run++) {
    await context.sql(updateAccounts(rows, 1000));
    runs.push(await context.command("sync"));
  }
  const of = (figure) => round(median(runs.map(figure)));
  return { rows, cpuSeconds: of((run) => run.cpuSeconds), peakMB: of((run) => run.peakBytes / MB) };
}

const SHAPES = [
  [width, [150, 1500]],
  [value, [200]],
  [scattered, [5e6]],
  [vectors, [1e5, 1e6]],
  [aging, [8]],
  [tombstones, [0, 300_000, 700_000]],
  [partitions, [30_000, 300_000]],
  [inserts, [30_000, 300_000]],
  [columns, [30_000, 300_000, 1e6]],
  [footers, [500, 5000, 15_000]],
];

export const benchLake = (options) => benchShapes("lake", SHAPES, options);

/** For `judge`. */
export function lakeGoals({
  width,
  value,
  scattered,
  vectors,
  tombstones,
  partitions,
  inserts,
  columns,
  footers,
} = {}) {
  return [
    ["1,500 columns: processor time over that of 150", width?.[1].cpuSeconds / width?.[0].cpuSeconds, "<=", 10],
    ["One value of 200 MB: memory over its size", Math.max(value?.[0].loadMB, value?.[0].updateMB) / 200, "<=", 3],
    ["1,000 scattered rows of 5M, with deletion vectors: processor seconds", scattered?.[0].cpuSeconds, "<=", 1.77],
    ["Deletion vectors: new files for each sync", vectors?.[1].filesPerSync, "<=", 4],
    ["300,000 tombstones: time over a new table's", tombstones?.[1].seconds / tombstones?.[0].seconds, "<=", 1.5],
    ["700,000 tombstones: time over a new table's", tombstones?.[2].seconds / tombstones?.[0].seconds, "<=", 1.5],
    ["700,000 tombstones: MB", tombstones?.[2].peakMB, "<=", 300],
    ["One UUID insert, 365 partitions: requests", partitions?.[1].insertRequests, "<=", 50],
    [
      "UUID inserts: reads at ten times the rows",
      inserts?.[1].dataKBReadPerSync / inserts?.[0].dataKBReadPerSync,
      "<=",
      1.3,
    ],
    ["300 columns, 365 partitions: MB of a first load", columns?.at(-1).loadMB, "<=", 350],
    ["300 columns, 365 partitions: MB of a reconcile", columns?.at(-1).reconcileMB, "<=", 350],
    ["5,000 files of 40 columns: MB of a reconcile", footers?.[1].reconcileMB, "<=", 300],
  ];
}
