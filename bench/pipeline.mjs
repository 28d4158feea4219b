// Shapes that are hard on a run as a whole: many tables, a distant store, and a second format. Each at two sizes.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { median } from "./measure.mjs";
import { benchShapes, round } from "./shapes.mjs";
import { cpuShare, startWatch } from "./watch.mjs";

const forEachTable = (count, statement, then = "") =>
  `do $$ begin for n in 1..${count} loop execute format('${statement}', n); ${then} end loop; end $$`;

async function createTables({ sql, configurePipeline, command }, count) {
  // Each commit frees the locks that the server has room for.
  await sql(
    forEachTable(count, "create table t%1$s (id int primary key, n int); insert into t%1$s values (1, 0)", "commit;"),
  );
  await sql("create schema other; create table other.busy (n int)");
  configurePipeline({ schemas: { public: {} } });
  return command("sync");
}

/** A first load of many tables of one row. */
async function small(context, tables) {
  const { seconds, cpuSeconds, peakBytes } = await createTables(context, tables);
  return { tables, seconds: round(seconds), cpuSeconds: round(cpuSeconds), peakMB: round(peakBytes / 2 ** 20) };
}

/** Serial round trips to a store 30 ms away. */
async function distant(context, tables) {
  await createTables(context, tables);
  await context.sql(forEachTable(tables, "update t%s set n = 1"));
  const changed = await context.sync({ latencyMs: 30 });
  const idle = await context.sync({ latencyMs: 30 });
  return { tables, changedRoundTrips: changed.roundTrips, idleRoundTrips: idle.roundTrips };
}

/** An idle run, and a watch while only a table outside the pipeline is busy. */
async function tables(context, count) {
  const { sql, command, folder } = context;
  await createTables(context, count);
  const idle = [];
  for (let run = 0; run < 5; run++) idle.push((await command("sync")).seconds);
  const watch = await startWatch(folder);
  const writer = setInterval(() => sql("insert into other.busy values (1)"), 20);
  const share = await cpuShare(watch, 15).finally(() => clearInterval(writer));
  await watch.stop();
  return { tables: count, idleSeconds: round(median(idle)), watchCpuPercent: round(100 * share) };
}

/** A sync of one changed row, by two pipelines of which one publishes Iceberg. They take turns at going first. */
async function iceberg({ sql, configure, command, url, folder }, rows) {
  await sql(`create table t as select g as id, 0 as n, md5(g::text) as note from generate_series(1, ${rows}) as g`);
  await sql("alter table t add primary key (id)");
  await sql("vacuum (freeze, analyze) t");
  configure({ iceberg: true });
  const plain = join(folder, "plain.yaml");
  const tables = { t: { table: "public.t" } };
  writeFileSync(plain, JSON.stringify({ source: { url, slot: "plain" }, lake: join(folder, "plain"), tables }));
  const sides = [[], ["--config", plain]].map((args) => ({ sync: () => command("sync", ...args), seconds: [] }));
  // A slot's restart point trails until a checkpoint, and until then every peek reads the old WAL again.
  for (let round = 0; round < 3; round++) {
    for (const { sync } of sides) await sync();
    await sql("checkpoint");
  }
  for (let turn = 0; turn < 9; turn++) {
    await sql(`update t set n = n + 1 where id = ${Math.ceil((rows * (turn + 1)) / 10)}`);
    for (const { sync, seconds } of turn % 2 ? sides.toReversed() : sides) seconds.push((await sync()).seconds);
  }
  await command("drop", "--yes", "--config", plain);
  const [withSeconds, withoutSeconds] = sides.map(({ seconds }) => round(median(seconds)));
  return { rows, withSeconds, withoutSeconds };
}

const SHAPES = [
  [small, [200, 2000]],
  [distant, [5, 50]],
  [tables, [50, 500]],
  [iceberg, [1000, 1e6]],
];

export const benchPipeline = (options) => benchShapes("pipeline", SHAPES, options);

/** For `judge`. */
export function pipelineGoals({ small, distant, tables, iceberg } = {}) {
  return [
    ["First load of 2,000 small tables: processor seconds", small?.[1].cpuSeconds, "<=", 15.75],
    ["50 tables, 30 ms away: round trips when idle", distant?.[1].idleRoundTrips, "<=", 15],
    ["50 tables, 30 ms away: round trips when all changed", distant?.[1].changedRoundTrips, "<=", 100],
    ["500 tables: seconds of an idle run", tables?.[1].idleSeconds, "<=", 0.5],
    ["500 tables: percent of a core while another table is busy", tables?.[1].watchCpuPercent, "<=", 5],
    ...(iceberg ?? []).map(({ rows, withSeconds, withoutSeconds }) => [
      `1 changed row of ${rows.toLocaleString("en")}: time with Iceberg over without`,
      withSeconds / withoutSeconds,
      "<=",
      1.3,
    ]),
  ];
}
