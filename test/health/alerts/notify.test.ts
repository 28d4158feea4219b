import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { status } from "../../../src/commands/status.js";
import { sync } from "../../../src/commands/sync.js";
import { post } from "../../../src/health/alerts/webhook.js";
import { diskFailure, LocalStorage } from "../../../src/storage/local.js";
import { HOUR } from "../../../src/units.js";
import { loadedTable } from "../../support/pipeline.js";
import { holdWal, kinds, NOISE, recordingLogger, startWebhook, travelTo } from "../support.js";

async function alerting(alerts = {}) {
  const [p, hook] = [await loadedTable(), await startWebhook()];
  const configure = (more = {}) => p.mirror("t", {}, { alerts: { webhook: hook.url, ...alerts, ...more } });
  configure();
  return { p, hook, configure, page: (name) => join(p.lake, "_pg2delta", p.slot, name) };
}

test("an alert is sent once, again as a reminder, and when it ends", async () => {
  const { p, hook, configure } = await alerting({ retained_wal: "1MB", remind_every: "2h" });
  await p.sql(NOISE);
  const [{ since }] = (await status(p.config)).alerts;
  expect(hook.accepted[0].text).toMatch(`Alert: the slot ${p.slot} retains`);
  expect(hook.accepted[0].text).toMatch("Run `pg2delta sync`");
  await status(p.config);
  expect(hook.take()).toEqual(["firing retained_wal"]);

  travelTo(Date.now() + 2 * HOUR);
  await status(p.config);
  expect((await status(p.config)).alerts[0].since).toBe(since);
  expect(hook.take()).toEqual(["reminder retained_wal"]);

  configure({ retained_wal: "1TB" });
  await status(p.config);
  await status(p.config);
  expect(hook.take()).toEqual(["resolved retained_wal"]);
});

test("sync warns at the WAL limit and succeeds; status does not repeat its message", async () => {
  const { p, hook } = await alerting({ retained_wal: "1MB" });
  await holdWal(p);
  const { code, stderr } = await p.run("sync");
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(/warning: .* above the limit of 1 MB/) });
  expect(stderr).toMatch("The lake has caught up");
  // Its remedy goes by the WAL pending, to which other tests add.
  expect(kinds(await status(p.config))).toEqual(["retained_wal"]);
  expect(hook.take()).toEqual(["firing retained_wal"]);
});

test("status advises a sync while the pending WAL alone is over the limit, however much more is retained", async () => {
  const { p } = await alerting({ retained_wal: "1MB" });
  await holdWal(p);
  await p.sql("insert into noise select noise.* from noise, generate_series(1, 3)");
  await p.sync();
  await p.sql("insert into noise select * from noise limit 30000");
  expect((await status(p.config)).alerts).toMatchObject([{ remedy: expect.stringMatching("Run `pg2delta sync`") }]);
});

test("a failed run holds until one succeeds, and both are in the history", async () => {
  const { p, hook } = await alerting();
  await expect(sync(p.config, { where: "true" })).rejects.toMatchObject({ code: "USAGE" });
  await p.sql("alter table t rename to u");
  await expect(sync(p.config)).rejects.toThrow("table t");
  expect(kinds(await status(p.config))).toEqual(["failed_run"]);
  await p.sql("alter table u rename to t; insert into t values (4, 'd')");
  await sync(p.config);
  expect(hook.take()).toEqual(["firing failed_run", "resolved failed_run"]);
  const { runs, alerts } = await status(p.config);
  expect(alerts).toEqual([]);
  expect(runs.map(({ error, inserted }) => [!!error, inserted])).toEqual([
    [false, 3],
    [true, 0],
    [false, 1],
  ]);
});

test("a stale table that can no longer be checked has not recovered", async () => {
  const { p, hook } = await alerting();
  const look = async (freshness) => {
    p.mirror("t", { freshness }, { alerts: { webhook: hook.url } });
    await status(p.config);
    return hook.take();
  };
  travelTo(Date.now() + 72 * HOUR);
  expect(await look({ every: "1 day" })).toEqual(["firing stale_table"]);
  expect(await look({ every: "1 day", column: "gone" })).toEqual(["firing unreadable_table"]);
  expect(await look({ every: "1 week" })).toEqual(["resolved unreadable_table", "resolved stale_table"]);
});

test("an unwritable lake is told once, and its recovery too", async () => {
  const { p, hook } = await alerting();
  await sync(p.config);
  const storage = new LocalStorage(p.lake);
  storage.put = (path) => Promise.reject(diskFailure("write", path, new Error("ENOSPC: no space left on device")));
  for (let turn = 0; turn < 2; turn++) await expect(sync(p.config, { storage })).rejects.toThrow("no space");
  expect(kinds(await status(p.config))).toEqual(["failed_run"]);
  await sync(p.config);
  await sync(p.config);
  expect(hook.take()).toEqual(["firing failed_run", "resolved failed_run"]);
});

test("what the webhook refuses is sent again, and fails no sync", async () => {
  const { p, hook, configure } = await alerting({ retained_wal: "1MB" });
  await holdWal(p);
  const logger = recordingLogger();
  for (const answer of [500, 302, 204]) {
    hook.answer = answer;
    await sync(p.config, { logger });
  }
  expect(hook.take()).toEqual(["firing retained_wal"]);
  expect(logger.warnings.join()).toMatch(/not delivered.*answered 500.*not delivered.*answered 302/s);
  expect(logger.warnings.join()).not.toContain("secret-token");

  configure({ retained_wal: "1TB" });
  for (const answer of [503, 204, 204]) {
    hook.answer = answer;
    await sync(p.config);
  }
  expect(hook.take()).toEqual(["resolved retained_wal"]);
});

test("a webhook that never answers is given up", async () => {
  const hook = await startWebhook();
  hook.answer = "never";
  await expect(post(hook.url, "lake", [])).rejects.toThrow("no answer in 5 s");
});

test("a message cannot mention a Slack channel, and a password becomes a header", async () => {
  const hook = await startWebhook();
  const notice = { state: "firing", kind: "failed_run", message: "key <!channel> & co", since: "2025-01-01T00:00:00Z" };
  await post(hook.url.replace("//", "//me:p%40ss@"), "lake", [notice]);
  expect(hook.accepted).toEqual([
    { text: "pg2delta, pipeline lake\nAlert: key &lt;!channel&gt; &amp; co", pipeline: "lake", alerts: [notice] },
  ]);
  expect(hook.requests[0].headers.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
  await expect(post("secret", "lake", [notice])).rejects.toThrow(/^alerts.webhook is not an http or https URL$/);
});

test("damaged records are replaced, and a newer format is left alone", async () => {
  const { p, page } = await alerting();
  writeFileSync(page("alerts.json"), '{"format":1,"entries":[null');
  const newer = '{"format":2,"other":true}';
  writeFileSync(page("runs.json"), newer);
  await sync(p.config);
  expect(await status(p.config)).toMatchObject({ runs: [{ count: 1 }], alerts: [] });
  expect(readFileSync(page("runs.json"), "utf8")).toBe(newer);
});

test("errors that an earlier release stored whole lose what may quote a row", async () => {
  const { p, page } = await alerting();
  const stored = (entries) => JSON.stringify({ format: 1, written: Date.now(), entries });
  const run = (code, message) => ({
    ended_at: new Date().toISOString(),
    count: 1,
    error: { code, message, remedy: message },
  });
  writeFileSync(page("runs.json"), stored([run("BUSY", "locked"), run("DUPLICATE_KEY", "ana@example.org")]));
  const alert = {
    kind: "failed_run",
    subject: p.slot,
    message: "ana@example.org",
    since: "2026-01-01",
    sent: new Date(),
  };
  writeFileSync(page("alerts.json"), stored([alert]));
  await status(p.config);
  for (const name of ["runs.json", "alerts.json"]) expect(readFileSync(page(name), "utf8")).not.toContain("ana@");
  expect(readFileSync(page("runs.json"), "utf8")).toMatch(/locked.*DUPLICATE_KEY/);
});
