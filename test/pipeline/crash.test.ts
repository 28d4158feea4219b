import { expect, test } from "vitest";
import { Pg2DeltaError } from "../../src/errors.js";
import { until } from "../support/fixtures.js";
import { createPipeline, onStorage } from "../support/pipeline.js";
import { startRelay } from "../support/relay.js";
import { STRIDE } from "../support/sweeps.js";

/**
 * Money moves between accounts, so a version that holds part of a transaction has the wrong total. Each move adds the
 * same row to a table with no key, which is synced with `appends`, and where a repeated append would show.
 */
async function bank({ accounts = 6, appends = false } = {}) {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, branch int, balance int, note text); create table moves (amount int);
    insert into t select g, g % 2, 100, repeat(md5(g::text), 10) from generate_series(1, ${accounts}) as g`);
  const relay = await startRelay(p.url);
  p.configure(
    { t: { table: "t", partition_by: "branch" }, ...(appends && { moves: { table: "moves" } }) },
    { source: { url: relay.url } },
  );
  return Object.assign(p, {
    relay,
    appends,
    transfer: () =>
      p.sql(`
        update t set balance = balance + 1, branch = 1 - branch where id = 1;
        update t set balance = balance - 1, id = id + ${accounts} where id = (select max(id) from t);
        insert into moves values (1)`),
    async expectEveryVersionWhole() {
      for (let version = (await p.table("t")).version; version >= 0; version--) {
        const rows = await p.rows("t", version);
        expect([rows.length, rows.reduce((sum, row) => sum + row[2], 0)]).toEqual([accounts, 100 * accounts]);
      }
    },
  });
}

/** Runs `attempt(step)` from step 1 on, recovering after each, until one says that its step was never reached. */
async function atEveryStep(p, attempt, stride = STRIDE) {
  let step = 1 - stride;
  for (let reached = true; reached; ) {
    await p.transfer();
    step += stride;
    reached = await attempt(step);
    await p.step("t", "select");
    if (p.appends) await p.expectEqual("moves");
  }
  await p.expectEveryVersionWhole();
  return step;
}

function expectRetryable(error) {
  expect(error, error.stack).toMatchObject({ exitCode: 1, code: expect.not.stringMatching("INTERNAL") });
}

function errorOf(run) {
  return run.then(
    () => undefined,
    (error) => error,
  );
}

const WRITES = ["put", "putIfAbsent", "write", "close"];

test.each(["before", "after"])("the disk may fill %s any write", async (when) => {
  const p = await bank({ appends: true });
  await p.sync();
  const steps = await atEveryStep(
    p,
    async (step) => {
      let writes = 0;
      const storage = await onStorage(p, async (method, path, proceed) => {
        // The record of runs may fail in silence: it is then kept on this machine.
        if (!WRITES.includes(method) || path.endsWith("/runs.json") || ++writes < step) return proceed();
        if (writes === step && when === "after") await proceed();
        throw new Pg2DeltaError("STORAGE_ERROR", `cannot write ${path}: no space left on device`);
      });
      const confirmed = await p.confirmed();
      const error = await errorOf(p.sync({ storage }));
      if (error) {
        expectRetryable(error);
        expect(error.message).toContain("no space left");
        expect(await p.confirmed()).toBe(confirmed);
      } else if (writes >= step) expect(p.warnings.join("\n")).toContain("no space left");
      return writes >= step;
    },
    1,
  );
  expect(steps).toBeGreaterThan(4);
});

test("storage may vanish, or Ctrl-C come, at any of its calls", async () => {
  const p = await bank();
  await p.sync();
  const reported = new Set();
  const steps = await atEveryStep(p, async (step) => {
    const interrupt = new AbortController();
    let calls = 0;
    let firstFailed: string | undefined;
    const storage = await onStorage(p, async (_method, path, proceed) => {
      if (++calls < step) return proceed();
      if (step % 2 === 1) {
        firstFailed ??= path;
        throw new Pg2DeltaError("STORAGE_ERROR", `cannot reach ${path}`);
      }
      interrupt.abort();
      return proceed();
    });
    const error = await errorOf(p.sync({ storage, signal: interrupt.signal }));
    if (error) {
      expectRetryable(error);
      expect(error.message).toContain(step % 2 === 1 ? "cannot reach" : "interrupted");
      reported.add(error.code);
    } else if (firstFailed) {
      // Only the health files may fail in silence: they are then kept on this machine.
      expect(`${firstFailed} ${p.warnings}`).toMatch(/^_pg2delta\/|cannot reach/);
      await p.expectEqual("t");
    }
    return calls >= step;
  });
  expect([...reported].sort()).toEqual(["ABORTED", "STORAGE_ERROR"]);
  expect(steps).toBeGreaterThan(10);
});

test("the connection may be cut before any answer of the server", async () => {
  const p = await bank();
  await p.sync();
  let reported = 0;
  const steps = await atEveryStep(p, async (step) => {
    let answers = 0;
    p.relay.inspect = (direction) => direction === "response" && ++answers === step;
    const error = await errorOf(p.sync());
    p.relay.inspect = () => false;
    // A connection that was cut before it was needed, or after the work was done, is no failure.
    if (!error) await p.expectEqual("t");
    else {
      expect(error, error.stack).toMatchObject({ code: "CONNECTION_FAILED" });
      reported++;
    }
    return answers >= step;
  });
  expect(steps).toBeGreaterThan(15);
  expect(reported).toBeGreaterThan(steps / STRIDE / 2);
});

test("a first load that is cut, or interrupted, in the middle of its COPY leaves no table, not a short one", async () => {
  const p = await bank({ accounts: 20_000 });
  let received = 0;
  p.relay.inspect = (_, bytes) => {
    received += bytes.length;
    return received > 3_000_000;
  };
  expect(await p.failure()).toMatchObject({ code: "CONNECTION_FAILED" });
  await expect(p.table("t")).rejects.toMatchObject({ code: "NOT_FOUND" });
  p.relay.inspect = () => false;
  const interrupt = new AbortController();
  expect(await p.failure({ signal: interrupt.signal, onProgress: () => interrupt.abort() })).toMatchObject({
    code: "ABORTED",
  });
  expect((await p.sync()).t).toMatchObject({ strategy: "initial", inserted: 20_000 });
});

test.each([
  [
    "SIGKILL",
    [
      "pg_create_logical",
      "lock table",
      "peek_binary",
      "order by q.",
      /^Q.{4}select\0$/s,
      "rollback\0",
      "slot_advance(slot_name",
    ],
  ],
  ["SIGINT", ["peek_binary", "order by q."]],
])("%s as the command sends each of its statements loses nothing", async (signal, statements) => {
  const p = await bank({ appends: true });
  if (signal === "SIGINT") await p.sync();
  for (const statement of statements) {
    await p.transfer();
    const { child, done } = p.start("sync");
    const matches = (text) => (statement instanceof RegExp ? statement.test(text) : text.includes(statement));
    p.relay.inspect = (direction, bytes) => {
      if (direction === "request" && matches(bytes.toString("latin1"))) child.kill(signal);
      return false;
    };
    const ended = await done;
    if (signal === "SIGKILL") expect(ended.signal, String(statement)).toBe(signal);
    else expect(ended.stderr).toContain("interrupted");
    p.relay.inspect = () => false;
    await until(
      async () =>
        (await p.sql("select from pg_replication_slots where slot_name = $1 and active", [p.slot])).length === 0,
    );
    await p.step("t", "select");
    if (p.appends) await p.expectEqual("moves");
  }
  await p.expectEveryVersionWhole();
});
