import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { diskFailure, LocalStorage } from "../../src/storage/local.js";
import { loadedTable } from "../support/pipeline.js";

async function hooked(more = "") {
  const p = await loadedTable();
  p.mirror("t", {}, { on_change: `cat >> calls; ${more}` });
  const file = join(p.folder, "calls");
  const calls = () => (existsSync(file) ? readFileSync(file, "utf8").trimEnd().split("\n").map(JSON.parse) : []);
  return { p, calls, allow: () => writeFileSync(join(p.folder, "ready"), "") };
}

test("it runs only after a change, with the report on its input", async () => {
  const { p, calls } = await hooked();
  await p.step("t", "update t set v = v");
  expect(calls()).toEqual([]);
  await p.step("t", "update t set v = 'new' where id = 1");
  await p.sync();
  expect(calls()).toMatchObject([{ changed: ["t"], tables: [{ name: "t", updated: 1, version: 1 }] }]);
});

test("a name stays text, and the command's output stays out of the result", async () => {
  const { p, calls } = await hooked();
  const name = "$(touch made) `touch made`";
  p.configure({ [name]: { table: "t" } }, { on_change: "cat > calls; echo noise" });
  const { stdout, stderr } = await p.run("sync", "--json");
  expect([JSON.parse(stdout).tables[0].name, calls()[0].changed]).toEqual([name, [name]]);
  expect(stderr).toContain("noise");
  expect(existsSync(join(p.folder, "made"))).toBe(false);
});

test("it can verify the lake, but no other sync starts until it ends", async () => {
  const p = await loadedTable();
  const command = `"${process.execPath}" "${resolve("dist/pg2delta.cjs")}"`;
  const on_change = `${command} verify -q && { ${command} sync 2> refusal; test $? = 1; }`;
  p.mirror("t", {}, { on_change, source: { lock_timeout: "100ms" } });
  expect((await p.step("t", "delete from t where id = 1")).deleted).toBe(1);
  expect(readFileSync(join(p.folder, "refusal"), "utf8")).toMatch("another run is using the slot");
});

test("a failure leaves the lake in step, and it runs again until it succeeds", async () => {
  const { p, calls, allow } = await hooked("test -e ready");
  await p.sql("delete from t where id = 1");
  expect(await p.failure()).toMatchObject({ code: "HOOK_FAILED", message: "on_change exited with code 1" });
  await p.expectEqual("t");
  allow();
  await p.sync();
  await p.sync();
  expect(calls().map(({ changed }) => changed)).toEqual([["t"], ["t"]]);
});

test("it runs again if the process dies while it runs", async () => {
  const { p, calls, allow } = await hooked("test -e ready || kill -KILL $PPID");
  await p.sql("delete from t where id = 1");
  expect((await p.run("sync")).signal).toBe("SIGKILL");
  allow();
  await p.sync();
  await p.sync();
  expect(calls().map(({ changed }) => changed)).toEqual([["t"], ["t"]]);
});

test.each(["before", "after"])("it runs if a run that committed ends just %s saving the state", async (when) => {
  const { p, calls } = await hooked();
  await p.sql("delete from t where id = 1");
  const storage = new LocalStorage(p.lake);
  storage.put = async (path, bytes) => {
    if (!path.endsWith("state.json")) return new LocalStorage(p.lake).put(path, bytes);
    if (when === "after") await new LocalStorage(p.lake).put(path, bytes);
    throw diskFailure("write", path, new Error("the process ends here"));
  };
  await p.failure({ storage });
  expect([(await p.table("t")).version, calls()]).toEqual([1, []]);
  expect((await p.sync()).t.deleted).toBe(0);
  expect(calls()).toMatchObject([{ changed: ["t"] }]);
});
