// Measures `pg2delta sync --watch`, as its own process, under a steady stream of one-row transactions.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { inProject, median, percentile, timedCommand } from "./measure.mjs";

const COMMAND = inProject("dist/pg2delta.cjs");
const DATABASE = "pg2delta_bench_watch";
const ROWS = 100_000;
const RATE = 500;
const LOAD_SECONDS = 15;
/** A quiet watch gets so many commits, from half a second to one and a half apart. */
const QUIET_COMMITS = 21;

const UPDATE = "update account set seq = $1, balance = balance + 1 where id = $2";

const REPORT_USAGE = `const report = () => process.send({
  cpu: process.cpuUsage(), rss: process.memoryUsage.rss(), heap: process.memoryUsage().heapUsed, at: performance.now() });
report();
setInterval(report, 1000).unref();
process.channel.unref();`;

/** Resolves after the first run. `onRun` gets the report of each later one that changed something. */
export async function startWatch(folder, onRun = () => {}) {
  const script = join(folder, "usage.cjs");
  writeFileSync(script, `if (require("node:worker_threads").isMainThread) { ${REPORT_USAGE} }`);
  const child = spawn(process.execPath, ["--require", script, COMMAND, "sync", "--watch", "--json"], {
    cwd: folder,
    stdio: ["ignore", "pipe", "ignore", "ipc"],
  });
  const exit = once(child, "exit");
  let usage;
  child.on("message", (latest) => {
    usage = latest;
  });
  const reports = createInterface(child.stdout);
  await Promise.race([
    once(reports, "line"),
    exit.then(([code]) => Promise.reject(new Error(`the watch exited ${code}`))),
  ]);
  reports.on("line", (line) => onRun(JSON.parse(line)));
  return {
    /** At most a second old. */
    latestUsage: () => usage,
    async stop() {
      child.kill("SIGTERM");
      return (await exit)[0];
    },
  };
}

/** Follows the Delta log as a reader would. Each call returns the greatest `seq` that the latest version holds. */
function logReader(table) {
  let [version, seq] = [0, 0];
  const commit = () => join(table, "_delta_log", `${String(version).padStart(20, "0")}.json`);
  return () => {
    for (; existsSync(commit()); version++) {
      for (const line of readFileSync(commit(), "utf8").trim().split("\n")) {
        const { add } = JSON.parse(line);
        if (add) seq = Math.max(seq, JSON.parse(add.stats).maxValues.seq);
      }
    }
    return seq;
  };
}

/**
 * Updates rows all over the table, numbering the transactions from `first`. They share one connection, so a version
 * that holds one holds all before it. Latency runs from just before a transaction is sent.
 */
async function applyLoad(client, readable, first, seconds) {
  const total = RATE * seconds;
  const [sent, latencies] = [[], []];
  const reader = setInterval(() => {
    for (const seq = readable(); first + latencies.length <= seq; ) {
      latencies.push(performance.now() - sent[latencies.length]);
    }
  }, 5);
  try {
    const began = performance.now();
    for (let index = 0; index < total; index++) {
      const early = began + (1000 * index) / RATE - performance.now();
      if (early > 0) await sleep(early);
      const seq = first + index;
      sent.push(performance.now());
      await client.query(UPDATE, [seq, (seq * 7919) % ROWS]);
    }
    const ended = performance.now();
    while (latencies.length < total) {
      if (performance.now() > ended + 60_000) throw new Error(`only ${latencies.length} of ${total} reached the lake`);
      await sleep(20);
    }
    return {
      transactions: total,
      transactionsPerSecond: (1000 * total) / (ended - began),
      p50Ms: percentile(latencies, 0.5),
      p95Ms: percentile(latencies, 0.95),
      p99Ms: percentile(latencies, 0.99),
      maxMs: percentile(latencies, 1),
    };
  } finally {
    clearInterval(reader);
  }
}

/** The median latency of lone commits, `gapMs` apart on average. */
async function loneCommits(client, readable, first, count, gapMs) {
  const latencies = [];
  for (let seq = first; seq < first + count; seq++) {
    await sleep(gapMs * (0.5 + ((seq * 0.618) % 1)));
    const sent = performance.now();
    await client.query(UPDATE, [seq, (seq * 7919) % ROWS]);
    while (readable() < seq) {
      if (performance.now() > sent + 60_000) throw new Error("a commit did not reach the lake");
      await sleep(1);
    }
    latencies.push(performance.now() - sent);
  }
  return median(latencies);
}

/** The share of one core that the watch uses, once it has settled. */
export async function cpuShare(watch, seconds) {
  await sleep(2000);
  const before = watch.latestUsage();
  await sleep(1000 * seconds);
  const { cpu, at } = watch.latestUsage();
  return (cpu.user + cpu.system - before.cpu.user - before.cpu.system) / (1000 * (at - before.at));
}

async function measure(client, url, folder, large) {
  // Commits that do not wait for the disk let one connection keep the rate on any machine.
  await client.query(`
    create table account (id int primary key, seq int, balance numeric(12, 2), owner text, opened timestamptz);
    insert into account select g, 0, g % 1000, md5(g::text), now() - g * interval '1 min'
    from generate_series(0, ${ROWS - 1}) as g;
    analyze account;
    set synchronous_commit = off`);
  const tables = { account: { table: "account" } };
  writeFileSync(
    join(folder, "pg2delta.yaml"),
    JSON.stringify({ source: { url, slot: DATABASE }, lake: "lake", tables, rewrite_budget: "off" }),
  );
  await timedCommand("pg2delta", ["sync"], { cwd: folder });

  const readable = logReader(join(folder, "lake", "account"));
  const watch = await startWatch(folder);
  let figures;
  try {
    const latency = await applyLoad(client, readable, 1, LOAD_SECONDS);
    await client.query("reset synchronous_commit");
    const next = latency.transactions + 1;
    const quietMs = await loneCommits(client, readable, next, QUIET_COMMITS, 1000);
    const rareMs = large ? await loneCommits(client, readable, next + QUIET_COMMITS, 9, 20_000) : undefined;
    // It looks more often for twenty seconds after a change.
    await sleep(18_000);
    // Long enough to hold a round and two checks of health.
    const idleSeconds = 60;
    figures = {
      rows: ROWS,
      ...latency,
      quietMs,
      rareMs,
      idleSeconds,
      idleCpuShare: await cpuShare(watch, idleSeconds),
    };
  } catch (error) {
    await watch.stop();
    throw error;
  }
  if ((await watch.stop()) !== 0) throw new Error("the watch did not stop cleanly");
  await timedCommand("pg2delta", ["verify"], { cwd: folder });
  return figures;
}

/**
 * `server` is a throw-away cluster's URL with no database name. Needs a built `dist/`.
 * Returns commit-to-readable latencies, and the share of one core that the idle process uses.
 */
export async function benchWatch({ server, folder, large }) {
  const own = resolve(folder, "watch");
  const url = `${server}/${DATABASE}`;
  const [admin, client] = [`${server}/postgres`, url].map((connectionString) => new pg.Client({ connectionString }));
  mkdirSync(own, { recursive: true });
  await admin.connect();
  try {
    await admin.query(`create database ${DATABASE}`);
    await client.connect();
    return await measure(client, url, own, large).finally(() => client.end());
  } finally {
    await admin.query(`drop database if exists ${DATABASE} with (force)`).finally(() => admin.end());
    rmSync(own, { recursive: true, force: true });
  }
}
