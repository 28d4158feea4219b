/** Ranges at a size that starts threads, through the built command. */
import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { stage } from "../../src/commands/stage.js";
import { DeltaTable } from "../../src/delta/table.js";
import { startDistantStore } from "../support/distant-store.js";
import { until } from "../support/fixtures.js";
import { startMinio } from "../support/minio.js";
import { createPipeline } from "../support/pipeline.js";
import { filesUnder, staging } from "../support/ranges.js";

const ROWS = 40_000;

vi.stubEnv("NODE_OPTIONS", `--require ${JSON.stringify(resolve("test/support/four-cores.cjs"))}`);

/** 60 MB under a text key in an ICU collation, in a database that allows no temporary file. */
async function largeTable(settings = {}, source = {}) {
  const p = await createPipeline({ options: "template template0" });
  await p.sql(`
    create table t (id text collate "und-x-icu" primary key, note text, day date); alter table t alter note set storage plain;
    insert into t select (array['a', 'B', '_', 'é'])[1 + g % 4] || md5(g::text), repeat(md5(g::text), 47)
    from generate_series(1, ${ROWS}) as g; analyze t;
    alter database ${p.name} set temp_file_limit = 0`);
  p.mirror("t", settings, { source });
  const succeed = async (...args) => {
    const { code, stdout, stderr } = await p.run(...args, "--json", "--verbose");
    expect(code, stderr).toBe(0);
    return { ...JSON.parse(stdout).tables[0], log: stderr };
  };
  return Object.assign(p, { succeed });
}

test("a first load and a reconcile run on threads, with no sort on the server", async () => {
  const p = await largeTable();
  const load = await p.succeed("sync");
  expect(load).toMatchObject({
    inserted: ROWS,
    version: 0,
    log: expect.stringMatching(/worker [12] wrote/),
  });

  await p.sql(`update t set note = 'new', day = 'infinity' where id like '%00'; delete from t where id like '%01';
    insert into t select id || '+' from t where id like '%02'`);
  const [counts] = await p.sql(`select count(*)::int as fetched, count(day)::int as updated,
    count(*) filter (where note is null)::int as inserted, ${ROWS} - count(note)::int as deleted from t`);
  const full = await p.succeed("sync", "--full");
  expect(full).toMatchObject({ ...counts, unchanged: counts.fetched - counts.updated - counts.inserted });
  expect(full.log).toContain(`in ${counts.updated} rows the value is infinite`);
  expect(full.log).toMatch(/worker [12] compared/);
  await p.succeed("verify");

  const { files } = await p.table("t");
  rmSync(join(p.lake, "t", files.at(-1).path));
  expect((await p.succeed("sync", "--full")).inserted).toBe(JSON.parse(files.at(-1).stats).numRecords);
  await p.succeed("verify");
});

test("after seeded random changes, a reconcile on threads changes exactly the rows that differ", async () => {
  const p = await largeTable({ partition_by: "day" });
  await p.succeed("sync");
  const some = (n) => `abs(hashtext(id || ${n})) % 200 = 0`;
  const change = fc.tuple(
    fc.constantFrom(
      (n) => `update t set id = md5(id || ${n}) where ${some(n)}`,
      (n) => `update t set day = date '2025-01-01' + ${n % 3} where ${some(n)}`,
      (n) => `update t set note = '${n}' where ${some(n)}`,
      (n) => `insert into t select id || '+${n}', note, day from t where ${some(n)} on conflict do nothing`,
      (n) => `delete from t where ${some(n)} or id like 'B${n % 10}%'`,
    ),
    fc.nat(1000),
  );
  await p.sql('create table earlier (id text collate "und-x-icu" primary key, digest text)');
  for (const changes of fc.sample(fc.array(change, { minLength: 4, maxLength: 4 }), { seed: 1, numRuns: 3 })) {
    await p.sql("truncate earlier; insert into earlier select id, md5(t::text) from t");
    for (const [sql, n] of changes) await p.sql(sql(n));
    const [counts] = await p.sql(`
      select count(*) filter (where e.id is null)::int as inserted, count(*) filter (where t.id is null)::int as deleted,
             count(*) filter (where t.id = e.id and md5(t::text) <> digest)::int as updated
      from t full join earlier as e on t.id = e.id`);
    expect(await p.succeed("sync", "--full")).toMatchObject(counts);
  }
  expect(await p.succeed("verify")).toMatchObject({ status: "equal" });
});

test("keys of mixed case, read in a collation's order, still give files that statistics rule out", async () => {
  const p = await createPipeline({ options: "template template0" });
  await p.sql(`create table t (id text collate "und-x-icu" primary key, note text);
    insert into t select 'cus_' || translate(encode(decode(md5(g::text), 'hex'), 'base64'), '+/=', 'ab'), md5(g::text)
    from generate_series(1, 150000) as g; analyze t`);
  p.mirror("t", { file_size: "64kB" });
  await p.sync();
  const spans = (await p.table("t", 0)).files.map(({ stats }) => JSON.parse(stats));
  const keys = await p.sql("select id from t order by md5(id) limit 100");
  const opened = keys.map(
    ({ id }) => spans.filter(({ minValues, maxValues }) => minValues.id <= id && id <= maxValues.id).length,
  );
  expect(spans.length).toBeGreaterThan(40);
  expect(opened.reduce((sum, count) => sum + count) / keys.length).toBeLessThan(spans.length / 10);
  expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 150000, inserted: 0, deleted: 0 });
});

test("a load that is killed, and then interrupted, resumes", async () => {
  const p = await largeTable({ file_size: "1MB" });
  const receipts = () => filesUnder(p.lake, `_pg2delta/${p.slot}/ranges`).filter((name) => /-\d+\.json$/.test(name));
  for (const [signal, ranges] of [
    ["SIGKILL", 4],
    ["SIGINT", 10],
  ]) {
    const { child, done } = p.start("sync");
    await until(() => receipts().length >= ranges);
    child.kill(signal);
    expect((await done).code).not.toBe(0);
    await p.sql("update t set id = 'z' || id where id like '%000'");
  }
  const { fetched } = await p.succeed("sync");
  expect(fetched).toBeLessThan(0.6 * ROWS);
  await p.succeed("verify");
  const staged = (names) => names.filter((name) => /^part-\w{12}-/.test(name)).sort();
  expect(staged(filesUnder(p.lake, "t"))).toEqual(staged((await p.table("t", 0)).files.map(({ path }) => path)));
});

test("a role that may open two connections loads and reconciles all the same", async () => {
  const p = await largeTable();
  await p.sql(`create role ${p.name} login replication connection limit 2; alter table t owner to ${p.name};
    grant create on database ${p.name} to ${p.name}`);
  p.mirror("t", {}, { source: { url: p.url.replace("postgres@", `${p.name}@`) } });
  expect(await p.succeed("sync")).toMatchObject({ inserted: ROWS });
  expect(await p.succeed("sync", "--full")).toMatchObject({ unchanged: ROWS });
});

test("a value that a thread refuses fails the table with its own message", async () => {
  const p = await largeTable({ invalid_values: "fail" });
  await p.sql("update t set day = 'infinity' where id = (select max(id) from t)");
  expect(await p.run("sync")).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/table t: column day is infinite at key/),
  });
});

test("threads load and reconcile an S3 lake through faults, and fail whole where a fault lasts", async () => {
  const store = await startDistantStore();
  const p = await largeTable();
  p.mirror("t", { file_size: "1MB" }, store.settings);
  const open = (version?) =>
    DeltaTable.open(`${store.settings.lake}/t`, { version, s3: { endpoint: store.minio.endpoint } });
  const onData = (method, choose) => {
    store.fault = (request) =>
      request.method === method && /\/t\/part-/.test(request.url) ? choose(request) : undefined;
  };
  /** Lets `spared` requests for data files pass, and refuses every later one. */
  async function failsAfter(spared, method, ...args) {
    onData(method, () => (spared-- > 0 ? undefined : "AccessDenied"));
    const { code, stderr } = await p.run(...args, "--verbose");
    expect(code, stderr).toBe(2);
    expect(stderr).toMatch(/table t: .*injected fault \(HTTP 403\)/);
  }
  /** The first try of each request for a data file meets the next of `faults`, whichever worker sends it. */
  async function outlasts(faults, method, ...args) {
    const struck = new Set();
    onData(method, ({ url, headers }) => {
      const request = `${url} ${headers.range}`;
      return struck.has(request) ? undefined : faults[struck.add(request).size % faults.length];
    });
    const report = await p.succeed(...args);
    expect(struck.size).toBeGreaterThan(2 * faults.length);
    expect(report.log).not.toContain("worker fewer");
    return report;
  }

  await failsAfter(6, "PUT", "sync");
  await expect(open()).rejects.toMatchObject({ code: "NOT_FOUND" });
  const load = await outlasts(["InternalError", "SlowDown", "no answer"], "PUT", "sync");
  expect(load).toMatchObject({ inserted: ROWS, log: expect.stringMatching(/worker [12] wrote/) });
  // A compaction may follow the load.
  const { files } = await open(0);
  expect(files.reduce((sum, { stats }) => sum + JSON.parse(stats).numRecords, 0)).toBe(ROWS);
  expect(load.fetched).toBeLessThan(ROWS);

  const changed = await p.sql("update t set note = 'new' where id like '%0' returning 1");
  const { version } = await open();
  await failsAfter(12, "GET", "sync", "--full");
  await failsAfter(2, "PUT", "sync", "--full");
  expect((await open()).version).toBe(version);
  expect(await outlasts(["InternalError", "no answer", "half an answer"], "GET", "sync", "--full")).toMatchObject({
    updated: changed.length,
    unchanged: ROWS - changed.length,
    log: expect.stringMatching(/worker [12] compared/),
  });
  store.fault = () => undefined;
  expect(await p.succeed("verify")).toMatchObject({ status: "equal" });
});

test("parts run as separate processes over one S3 lake", async () => {
  const minio = await startMinio();
  onTestFinished(minio.stop);
  const p = await staging();
  const lake = minio.location();
  p.mirror("t", { file_size: "8kB", partition_by: "kind" }, { lake, s3: { endpoint: minio.endpoint } });
  expect((await p.run("stage", "--parts", "3")).stdout).toContain("for I = 0 to 2");
  const parts = await Promise.all(["0", "2", "2"].map((part) => p.run("stage", "--part", part)));
  expect(parts.map(({ code }) => code)).toEqual([0, 0, 0]);
  await p.sql("update t set id = 2000 - id where id % 100 = 0 and id < 1000");
  const { t } = await p.sync();
  expect([t.fetched < 400, t.inserted, t.version]).toEqual([true, 1000, 0]);
  expect((await p.run("verify")).code).toBe(0);
  const { Contents } = await minio.client.listObjectsV2({ Bucket: minio.bucket });
  expect(Contents.filter(({ Key }) => Key.includes("/ranges/"))).toEqual([]);
  const { files } = await DeltaTable.open(`${lake}/t`, { s3: { endpoint: minio.endpoint } });
  expect(Contents.filter(({ Key }) => Key.includes("/t/kind="))).toHaveLength(files.length);
});

test.each([
  ['text collate "und-x-icu"', "(array['a', 'B', '_', 'é', '''', '\\'])[1 + g % 6] || md5(g::text)", "k"],
  ["uuid", "md5(g::text)::uuid", "k"],
  ["numeric", "g / 7.0", "k"],
  ["float8", "g / 7.0", "k"],
  ["int", "g % 3", "k, note"],
])("a key of type %s is cut with every row in exactly one range", async (type, value, key) => {
  const p = await createPipeline({ options: "template template0" });
  await p.sql(`create table t (k ${type}, note text, primary key (${key}));
    insert into t select ${value}, md5(g::text) from generate_series(1, 600) as g`);
  p.mirror("t", { file_size: "2kB" });
  expect((await stage(p.config, { parts: 4 })).tables[0].ranges).toBeGreaterThanOrEqual(4);
  expect((await p.sync()).t).toMatchObject({ fetched: 600, inserted: 600 });
  await p.expectEqual("t");
});
