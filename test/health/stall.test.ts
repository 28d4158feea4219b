import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { status } from "../../src/commands/status.js";
import { watch } from "../../src/commands/watch.js";
import { until } from "../support/fixtures.js";
import { loadedTable, onStorage } from "../support/pipeline.js";
import { kinds, startWebhook } from "./support.js";

test("a run that stalls shows in /healthz and as an alert, until it goes on", async () => {
  const [p, hook] = [await loadedTable(), await startWebhook()];
  p.mirror("t", {}, { alerts: { webhook: hook.url, stalled_after: "500ms" } });
  await p.sql("delete from t where id = 1");
  const [stop, resume] = [new AbortController(), new AbortController()];
  const storage = await onStorage(p, async (method, _, proceed) => {
    if (method === "putIfAbsent") await until(() => resume.signal.aborted);
    return proceed();
  });
  const urls = [];
  const watching = watch(p.config, {
    signal: stop.signal,
    storage,
    listen: { port: 0 },
    onListening: (url) => urls.push(url),
  });
  await until(() => hook.accepted.length > 0);
  const response = await fetch(`${urls[0]}/healthz`);
  expect([response.status, await response.json()]).toMatchObject([
    503,
    { status: "stalled", alerts: [{ kind: "stalled_run" }] },
  ]);
  resume.abort();
  await until(
    async () => (await (await fetch(`${urls[0]}/healthz`)).json()).status === "ok" && hook.accepted.length > 1,
  );
  stop.abort();
  await watching;
  expect(hook.take().slice(0, 2)).toEqual(["firing stalled_run", "resolved stalled_run"]);
});

test("a hung on_change raises an alert that status sees, and SIGTERM reaches all that it started", async () => {
  const [p, hook] = [await loadedTable(), await startWebhook()];
  writeFileSync(
    join(p.folder, "inner.sh"),
    "trap 'echo TERM > signal; exit' TERM; echo > ready; while :; do sleep 0.1; done",
  );
  p.mirror("t", {}, { on_change: "sh inner.sh; true", alerts: { webhook: hook.url, stalled_after: "500ms" } });
  await p.sql("delete from t where id = 1");
  const { child, output, done } = p.start("sync");
  await until(() => existsSync(join(p.folder, "ready")) && output.stderr.includes("on_change has been running"));
  await until(async () => kinds(await status(p.config)).includes("stalled_run"));
  child.kill("SIGTERM");
  expect((await done).code).toBe(1);
  expect(readFileSync(join(p.folder, "signal"), "utf8")).toBe("TERM\n");
  expect(kinds(await status(p.config))).toEqual([]);
  expect(hook.take().at(-1)).toBe("resolved stalled_run");
});
