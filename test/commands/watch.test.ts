import { expect, test } from "vitest";
import { status } from "../../src/commands/status.js";
import { startWebhook } from "../health/support.js";
import { until } from "../support/fixtures.js";
import { loadedTable } from "../support/pipeline.js";

test("a watch serves its health, alerts on a failure and its end, and stops on SIGTERM", async () => {
  const [p, hook] = [await loadedTable(), await startWebhook()];
  p.mirror("t", {}, { alerts: { webhook: hook.url } });
  const { child, output, done } = p.start("sync", "--watch", "--json", "--listen", "0");
  const [url] = await until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(output.stderr));
  const health = async () => {
    const response = await fetch(`${url}/healthz`);
    return `${response.status} ${(await response.json()).status}`;
  };
  await until(async () => (await health()) === "200 ok");
  await p.sql("insert into t values (4, 'd')");
  await until(async () => /rows_total\{.*"inserted"\} 1\n/.test(await (await fetch(`${url}/metrics`)).text()));
  await until(async () => (await (await fetch(`${url}/metrics`)).text()).includes("pg2delta_slot_retained_bytes{"));
  expect((await fetch(`${url}/other`)).status).toBe(404);

  const taken = await p.run("sync", "--watch", "--listen", new URL(url).host);
  expect(taken).toMatchObject({ code: 2, stderr: expect.stringContaining("cannot listen") });

  await p.sql("alter table t rename to u");
  await until(() => hook.accepted.length === 1);
  expect(await health()).toBe("503 failing");
  await p.sql("alter table u rename to t");
  await until(() => hook.accepted.length === 2);
  expect(hook.take()).toEqual(["firing failed_run", "resolved failed_run"]);

  child.kill("SIGTERM");
  const { code, stdout, stderr } = await done;
  expect(code).toBe(0);
  expect(stderr).toMatch(/will retry.*Syncing works again/s);
  const lines = stdout.trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line).tables[0].inserted)).toEqual([0, 1]);
  const { runs } = await status(p.config);
  expect(runs.reduce((sum, { inserted }) => sum + inserted, 0)).toBe(4);
});

test("a fault in the set-up exits 2, and is sent first", async () => {
  const [p, hook] = [await loadedTable(), await startWebhook()];
  p.mirror("absent", {}, { alerts: { webhook: hook.url } });
  expect(await p.run("sync", "--watch")).toMatchObject({ code: 2, stderr: expect.stringMatching(/^error: .*absent/) });
  expect(hook.take()).toEqual(["firing failed_run"]);
});

test("flags that contradict are refused", async () => {
  const p = await loadedTable();
  const cases = ["--watch --full", "--watch --table t", "--listen 9187", "--watch --poll 0s", "--watch --listen 70000"];
  const results = await Promise.all(cases.map((flags) => p.run("sync", ...flags.split(" "))));
  for (const [index, { code, stderr }] of results.entries()) {
    expect([code, stderr]).toEqual([2, expect.stringContaining(cases[index].match(/--\w+/g).at(-1))]);
  }
});
