import { describe, expect, it } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { createPipeline } from "../support/pipeline.js";

const strategies = (reports) => Object.fromEntries(Object.values(reports).map((it) => [it.name, it.strategy]));
const all = (tables, value) => Object.fromEntries(Object.keys(tables).map((name) => [name, value]));

describe("the time zone", () => {
  it("is the database's or the configuration's, and a change reconciles only what can depend on it", async () => {
    const p = await createPipeline();
    await p.sql(`
      create table sale (id int primary key, at timestamptz, wall timestamp, during tstzrange);
      insert into sale values (1, '2024-01-31 22:00-03', '2024-01-31 22:00', '[2024-01-31 22:00-03,)');
      create view recent as select id from sale where at > '2024-01-01';
      create function day_of(id int) returns text immutable language sql as 'select to_timestamp(id)::date::text'`);
    const select = (expression) => ({ query: `select id, ${expression} as v from sale`, key: "id" });
    const dependent = {
      day: select("at::date"),
      printed: select("at::text"),
      ranges: select("during"),
      instant: select("wall::timestamptz"),
      literal: select("at > '2024-02-01'"),
      mixed: select("at > wall"),
      concatenated: select("concat(id, (select at))"),
      documents: select("to_jsonb(sale)"),
      aggregated: select("(select jsonb_object_agg('at', s.at) from sale as s)"),
      called: select("day_of(id)"),
    };
    const independent = {
      plain: { table: "public.sale", exclude: ["during"], keep: "history" },
      named: select("to_char(at at time zone 'Asia/Tokyo', 'YYYY-MM-DD')"),
      compared: select("at < lower(during)"),
      clock: select("wall::date::text"),
      viewed: { table: "public.recent", key: "id" },
    };
    const tables = { ...dependent, ...independent };
    p.configure(tables, { source: { time_zone: "Etc/UTC" } });
    await p.sync();
    await p.sql(`alter database ${p.name} set timezone = 'America/Sao_Paulo'`);
    p.configure(tables, { source: { time_zone: "utc" } });
    expect(strategies(await p.sync())).toEqual(all(tables, "incremental"));
    expect(await p.rows("day")).toEqual([[1, "2024-02-01"]]);

    p.configure(tables);
    const reports = await p.sync();
    expect(strategies(reports)).toEqual({ ...all(dependent, "reconcile"), ...all(independent, "incremental") });
    expect(reports.day.reason).toBe("the time zone went from UTC to America/Sao_Paulo");
    expect(await p.rows("day")).toEqual([[1, "2024-01-31"]]);
    expect(await verify(p.config)).toMatchObject({ ok: true, judged: true });

    p.configure(tables, { source: { time_zone: "Mars/Olympus" } });
    expect((await p.failure()).message).toContain("does not know the time zone Mars/Olympus");
    expect(() => p.configure(tables, { source: { time_zone: "UTC-3" } })).toThrow("a zone's name");
  });

  it("does not change which row a key or a link index means", async () => {
    const p = await createPipeline();
    await p.sql(`
      create table line (at timestamptz primary key, bill int, n int);
      insert into line values ('2024-01-31 22:00:00.5Z', 1, 1), ('1900-01-01Z', 1, 2), ('infinity', 2, 4), ('-infinity', 2, 8)`);
    const query = "select bill, sum(n) as n from line group by bill";
    p.configure({ line: { table: "public.line" }, bills: { query, key: "bill" } }, { source: { time_zone: "UTC" } });
    await p.sync();
    for (const time_zone of ["America/Sao_Paulo", "Asia/Tokyo"]) {
      p.configure({ line: { table: "public.line" }, bills: { query, key: "bill" } }, { source: { time_zone } });
      await p.sql(`
        update line set bill = bill + 2;
        update line set at = case at when 'infinity' then timestamptz '9999-12-31 23:59:59.999999Z' when '-infinity' then '0001-01-01Z'
                                     when '9999-12-31 23:59:59.999999Z' then 'infinity' when '0001-01-01Z' then '-infinity' else at end`);
      expect(strategies(await p.sync())).toEqual({ line: "incremental", bills: "incremental" });
      await p.expectEqual("bills", query);
      expect(await verify(p.config)).toMatchObject({ ok: true, judged: true });
    }
  });

  it("does not move a window, nor double the history of one whose key it decides", async () => {
    const p = await createPipeline();
    await p.sql("create table t (id int primary key, at timestamptz); insert into t values (1, '2024-01-01 12:00Z')");
    const window = { mode: "window", watermark: "at" };
    const tables = {
      t: { table: "public.t", computed: { hour: "extract(hour from at)::int" }, ...window },
      days: { query: "select date_trunc('day', at) as at, count(*) from t group by 1", key: "at", ...window },
    };
    p.configure(tables, { source: { time_zone: "UTC" } });
    await p.sync();
    p.configure(tables, { source: { time_zone: "America/Sao_Paulo" } });
    expect((await p.failure()).message).toContain("may change the key or the watermark");
    await p.sync({ full: true, tables: ["days"] });
    await p.sql("insert into t values (2, '2024-01-01 13:00Z')");
    await p.sync();
    expect((await p.rows("t")).map((row) => row[2]).sort()).toEqual([10, 9]);
    expect(await p.rows("days")).toEqual([["2024-01-01T03:00:00.000000Z", 2n]]);
  });
});
