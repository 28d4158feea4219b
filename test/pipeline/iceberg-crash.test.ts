// After a crash at any write, Iceberg's readers find a whole version of the table, and the next run finishes the work.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { cutHistory } from "../../src/delta/maintenance/erase.js";
import { vacuum } from "../../src/delta/maintenance/vacuum.js";
import { crashAfter, syncAndCrash } from "../support/crash.js";
import { expectPublished } from "../support/iceberg.js";
import { loadedTable, onStorage } from "../support/pipeline.js";
import { STRIDE } from "../support/sweeps.js";

const SETTINGS = { iceberg: true, deletion_vectors: true };

/** Changes a row, and makes `attempt` crash one write later each time, until it no longer does. */
async function atEveryWrite(attempt) {
  const p = await loadedTable(SETTINGS);
  await p.step("t", "insert into t select g, 'v' from generate_series(4, 200) as g");
  const table = join(p.lake, "t");
  const struck = new Set();
  for (let writes = 0, reached = true; reached; writes += STRIDE) {
    await p.sql(`update t set v = '${writes}' where id = ${4 + writes}`);
    const crash = await attempt(p, writes, { answerLost: writes % 2 === 1 });
    reached = crash.struck.length > 0;
    await expectPublished(table, { behind: true, snapshots: 3 });
    await p.step("t", "select");
    await expectPublished(table, { snapshots: 2 });
    if (crash.struck[0]?.includes("_iceberg/")) struck.add(crash.struck[0]);
  }
  expect(struck.size).toBeGreaterThan(0);
}

test("while a sync publishes", () => atEveryWrite(syncAndCrash));

test.each([
  ["a vacuum", (storage, snapshot) => vacuum(storage, snapshot, { retainMs: 0 })],
  ["an erasure", (storage, snapshot) => cutHistory(storage, snapshot, {})],
])("during %s", (_, work) =>
  atEveryWrite(async (p, writes, options) => {
    await p.sync();
    const crash = crashAfter(writes, options);
    const storage = (await onStorage(p, crash.around)).at("t");
    await work(storage, await loadSnapshot(storage)).catch((error) => expect(error.message).toBe("crash"));
    await expectPublished(join(p.lake, "t"), { behind: true });
    const whole = (await p.table("t")).storage;
    await work(whole, await loadSnapshot(whole));
    return crash;
  }),
);

test("while the setting is turned off", async () => {
  const p = await loadedTable();
  for (let writes = 0, reached = true; reached; writes += STRIDE) {
    p.mirror("t", SETTINGS);
    await p.sync();
    await expectPublished(join(p.lake, "t"));
    p.mirror("t", { deletion_vectors: true });
    reached = (await syncAndCrash(p, writes)).struck.length > 0;
    await p.sync();
    expect(existsSync(join(p.lake, "t/_iceberg/metadata")), `after ${writes} writes`).toBe(false);
  }
});
