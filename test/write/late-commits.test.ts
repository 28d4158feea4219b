import { describe, expect, it } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { boundsAt, leastBound, nextBounds } from "../../src/write/late-commits.js";
import { createPipeline } from "../support/pipeline.js";

describe("a window with no lookback", () => {
  it.each(["before", "after"])("takes the rows of a transaction that began %s the first run", async (when) => {
    const p = await createPipeline();
    await p.sql(`
      create table t (id int primary key, at timestamptz default now());
      insert into t values (0, '2020-01-01'), (1, '2021-01-01')`);
    const window = { mode: "window", watermark: "at" };
    p.configure({ t: { table: "public.t", ...window }, bag: { query: "table t", ...window } });
    const ids = async (name) => (await p.rows(name)).map(([id]) => id).sort();
    if (when === "after") await p.sync();
    // It has its now(), but no transaction id yet.
    const slow = await p.session();
    await slow.sql("begin");
    await p.sql("insert into t values (3)");
    await p.sync();
    await p.sql("insert into t values (4); delete from t where id = 0");
    await p.sync();
    await slow.sql("insert into t values (2); commit");

    expect((await verify(p.config)).tables.map(({ status }) => status)).toEqual(["different", "different"]);
    await p.sync();
    expect(await ids("t")).toEqual([0, 1, 2, 3, 4]);
    expect(await ids("bag")).toEqual([0, 1, 2, 3, 4]);
    expect((await p.sync()).t.fetched).toBe(1);
  });

  it("is not closed by a local time that is still to come, and verify does not send it to --full", async () => {
    const p = await createPipeline();
    const local = "now() at time zone 'America/Sao_Paulo'";
    await p.sql(`
      alter database ${p.name} set timezone = 'America/Sao_Paulo';
      create table t (id int primary key, at timestamp);
      insert into t values (0, '2020-01-01'), (1, ${local}), (2, ${local} + '2 hours')`);
    p.mirror("t", { mode: "window", watermark: "at" });
    await p.sync();
    await p.sql(`insert into t values (3, ${local}); delete from t where id = 0`);
    expect((await p.run("verify")).stderr).toContain("run `pg2delta sync`");
    await p.sync();
    expect((await p.rows("t")).map(([id]) => id).sort()).toEqual([0, 1, 2, 3]);
  });

  it("follows a transaction that is prepared, or that a standby sees only by its id", () => {
    const least = (...runs) => {
      let bounds = boundsAt(0);
      return runs.map((open, run) => {
        bounds = nextBounds(bounds, { running: [], prepared: [], standby: null, unlistedMs: 0, ...open }, run + 1);
        return leastBound(bounds);
      });
    };
    expect(least({ running: ["3/7"] }, { prepared: ["9"] }, { prepared: ["10"] }, {})).toEqual([0, 0, 2, 4]);
    const standby = (xmin, xmax) => ({ standby: { xmin, xmax } });
    expect(least(standby(5, 8), standby(7, 12), standby(9, 15), standby(15, 15))).toEqual([0, 0, 1, 4]);
    expect(least({ unlistedMs: 2 })).toEqual([-1999]);
  });
});
