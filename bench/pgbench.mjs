// A watch over pgbench's four tables at scale 10, under 100 of its transactions a second.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { folderBytes, median, percentile, timed } from "./measure.mjs";
import { benchShapes, round } from "./shapes.mjs";
import { startWatch } from "./watch.mjs";

const MB = 2 ** 20;
const ACCOUNTS = "pgbench_accounts";
const SOAK_PARTS = 6;

const lsnOf = (text) => text.split("/").reduce((high, low) => high * 2 ** 32 + Number.parseInt(low, 16), 0);

async function createTables({ url, configurePipeline, command }, settings, change = async () => {}) {
  await timed("pgbench", ["--initialize", "--scale=10", "--quiet", url]);
  await change();
  configurePipeline({ schemas: { public: {} }, ...settings });
  await command("sync");
}

/** Returns the watch's reports, and the WAL's position and the watch's usage ten times a second, each with its time. */
async function underLoad({ url, sql, folder, command }, seconds) {
  const [runs, samples] = [[], []];
  const watch = await startWatch(folder, (report) => runs.push({ ...report, at: performance.now() }));
  let running = true;
  const load = timed("pgbench", ["--no-vacuum", "--client=2", "--rate=100", `--time=${seconds}`, url]).finally(() => {
    running = false;
  });
  const began = performance.now();
  while (running) {
    const [{ lsn }] = await sql("select pg_current_wal_lsn()::text as lsn, pg_sleep(0.1)");
    samples.push({ lsn: lsnOf(lsn), at: performance.now() - 100, usage: watch.latestUsage() });
  }
  await load;
  if ((await watch.stop()) !== 0) throw new Error("the watch did not stop cleanly");
  await command("sync");
  return { runs, samples, began };
}

/** For each sample, how long it took until a run had brought the table past it. */
function delays(runs, samples, table = ACCOUNTS) {
  const commits = runs.filter(({ tables }) => tables.some(({ name }) => name === table));
  let next = 0;
  return samples.flatMap(({ lsn, at }) => {
    while (next < commits.length && lsnOf(commits[next].lsn) < lsn) next++;
    return next < commits.length ? commits[next].at - at : [];
  });
}

const BUDGETS = {
  off: { settings: { rewrite_budget: "off" }, skipped: 0, seconds: 30 },
  // The first minutes spend the hour's worth that the budget starts with. Commits are then half a minute apart.
  "1GB": { settings: {}, skipped: 150, seconds: 750 },
  vectors: { settings: { defaults: { deletion_vectors: true } }, skipped: 0, seconds: 60 },
};

/** What the accounts cost the lake, and how late they are. */
async function budget(context, name) {
  const { settings, skipped, seconds } = BUDGETS[name];
  await createTables(context, settings);
  const tableMB = folderBytes(join(context.lake, ACCOUNTS)) / MB;
  const { runs, samples, began } = await underLoad(context, seconds);
  const isCounted = ({ at }) => at >= began + 1000 * skipped;
  const commits = runs.flatMap(({ tables, at }) =>
    tables.filter((it) => it.name === ACCOUNTS).map((it) => ({ ...it, at })),
  );
  const counted = commits.filter(isCounted);
  const hours = (counted.at(-1).at - counted[0].at) / 3_600_000;
  const late = delays(runs, samples.filter(isCounted));
  return {
    name,
    tableMB: round(tableMB),
    deadMBPerHour: round(counted.slice(1).reduce((sum, it) => sum + it.dead_bytes, 0) / MB / hours),
    commitsPerHour: round((counted.length - 1) / hours),
    medianDelaySeconds: round(median(late) / 1000),
    p99DelaySeconds: round(percentile(late, 0.99) / 1000),
  };
}

/** How late the history is, which has no key, with default settings. */
async function history(context, seconds) {
  await createTables(context, {});
  const { runs, samples } = await underLoad(context, seconds);
  const late = delays(runs, samples, "pgbench_history");
  return {
    seconds,
    medianDelaySeconds: round(median(late) / 1000),
    p99DelaySeconds: round(percentile(late, 0.99) / 1000),
  };
}

/** The accounts have deletion vectors and the history a key, so that compaction works. Vacuum runs every minute. */
async function soak(context, seconds) {
  const { sql, lake } = context;
  const tables = { [ACCOUNTS]: { table: ACCOUNTS, deletion_vectors: true } };
  await createTables(context, { defaults: { retain: "1min" }, tables }, () =>
    sql("alter table pgbench_history add id bigserial primary key"),
  );
  const { runs, samples, began } = await underLoad(context, seconds);
  const parts = Array.from({ length: SOAK_PARTS }, (_, part) => {
    const isIn = ({ at }) => Math.floor((SOAK_PARTS * (at - began)) / (1000 * seconds)) === part;
    const [own, usage] = [runs.filter(isIn), samples.filter(isIn).map((it) => it.usage)];
    const cpuMs = ({ cpu }) => (cpu.user + cpu.system) / 1000;
    return {
      runs: own.length,
      medianRunMs: median(own.map((it) => it.duration_ms)),
      cpuMsPerRun: round((cpuMs(usage.at(-1)) - cpuMs(usage[0])) / own.length),
      residentMB: round(median(usage.map((it) => it.rss)) / MB),
      heapMB: round(median(usage.map((it) => it.heap)) / MB),
      medianDelaySeconds: round(median(delays(runs, samples.filter(isIn))) / 1000),
      ...Object.fromEntries(
        Object.keys(own[0].timings).map((phase) => [`${phase}Ms`, median(own.map((it) => it.timings[phase]))]),
      ),
    };
  });
  console.table(parts);
  return {
    seconds,
    ...workDone(lake),
    peakMB: round(
      percentile(
        samples.map((it) => it.usage.rss),
        1,
      ) / MB,
    ),
    parts,
  };
}

function workDone(lake) {
  const done = { commits: 0, compactions: 0, checkpoints: 0, filesLeft: 0 };
  for (const path of readdirSync(lake, { recursive: true })) {
    if (/(\.zstd\.parquet|\.bin)$/.test(path)) done.filesLeft++;
    if (path.endsWith(".checkpoint.parquet")) done.checkpoints++;
    if (!/\d{20}\.json$/.test(path)) continue;
    const text = readFileSync(join(lake, path), "utf8");
    done[text.includes('"OPTIMIZE"') ? "compactions" : "commits"]++;
  }
  return done;
}

export const benchPgbench = (options) =>
  benchShapes(
    "pgbench",
    [[budget, Object.keys(BUDGETS)], [history, [60]], ...(options.large ? [[soak, [options.soakSeconds]]] : [])],
    options,
  );

/** For `judge`. */
export function pgbenchGoals({ budget, history, soak } = {}) {
  // The first part is left out, since V8 is still compiling and the heap still growing.
  const spread = (figure) => {
    const values = soak?.[0].parts.slice(1).map((part) => part[figure]) ?? [];
    return Math.max(...values) / Math.min(...values);
  };
  return [
    ["pgbench under the default budget: dead MB an hour", budget?.[1].deadMBPerHour, "<=", 1024],
    ["pgbench with deletion vectors: median delay, seconds", budget?.[2].medianDelaySeconds, "<=", 1],
    [
      "pgbench's history, with default settings: delay at the 99th percentile, seconds",
      history?.[0].p99DelaySeconds,
      "<=",
      1,
    ],
    ["Soak: time of a run, the highest part over the lowest", spread("medianRunMs"), "<=", 1.1],
    ["Soak: memory, the highest part over the lowest", spread("residentMB"), "<=", 1.1],
  ];
}
