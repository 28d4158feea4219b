import { describe, expect, test } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { createPipeline, loadedJoin, ORDERS } from "../support/pipeline.js";
import { PLUGINS } from "../support/sweeps.js";

const ROUTINE = [
  "grant select on all tables in schema public to public",
  "grant usage on schema public to public",
  "grant update (id, v) on t to public",
  "alter table t alter v set default 'later', alter id set default 0",
  "alter table t alter id set statistics 50, alter v set storage main",
  "alter table t set (fillfactor = 70)",
  "alter table t add check (id <> -1), add unique (id, v), alter v set not null",
  "create table other (id int references t (id) on update cascade on delete cascade)",
  "alter table t add note text, add feeling mood",
];

describe.each(PLUGINS)("with %s", (plugin) => {
  async function loaded(settings = {}, ddl = "create table t (id int primary key, v text)") {
    const p = await createPipeline();
    await p.sql(
      `create type mood as enum ('ok'); ${ddl}; insert into t select g, 'v' || g from generate_series(1, 40) as g`,
    );
    p.mirror("t", settings, { source: { plugin } });
    await p.sync();
    return p;
  }

  test("routine migrations read only the rows that change meanwhile", async () => {
    const p = await loaded({ change_feed: true, deletion_vectors: true });
    for (const [n, ddl] of ROUTINE.entries()) {
      const report = await p.step(
        "t",
        `update t set v = 'before ${n}' where id = 1; insert into t values (${100 + n}, 'new'); ${ddl};
         update t set v = 'after ${n}' where id = ${100 + n}; update t set id = ${200 + n} where id = ${20 + n}; delete from t where id = ${2 + n}`,
      );
      expect(report, ddl).toMatchObject({ reason: null, fetched: 3, inserted: 2, updated: 1, deleted: 2 });
    }
    expect((await verify(p.config)).ok).toBe(true);
  });

  test("new nullable columns are a change of metadata, and every checksum still holds", async () => {
    const p = await loaded({ computed: { twice: "id * 2" } });
    const query = "select *, id * 2 from t";
    // A * might be any column, so that SQL is read again; but no row is rewritten.
    expect(await p.step("t", "alter table t add a int", query)).toMatchObject({ unchanged: 40, bytes_written: 0 });
    p.mirror("t", { computed: { twice: "id + id" } }, { source: { plugin } });
    await p.sync();
    expect(await p.step("t", "alter table t add b text", query)).toMatchObject({
      fetched: 0,
      bytes_written: 0,
      version: 2,
    });
    expect(
      await p.step("t", "update t set b = 'b' where id = 1; update t set a = 0 where id = 2", query),
    ).toMatchObject({ updated: 2 });
    await (await p.table("t")).optimize();
    expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 40, updated: 0 });
    await p.step("t", "alter table t drop a", query);
    expect(await p.step("t", "alter table t add a int", query)).toMatchObject({ fetched: 0 });
    expect((await verify(p.config)).ok).toBe(true);
  });

  test("a reconcile says what changed", async () => {
    const p = await loaded();
    for (const [ddl, reason] of [
      ["alter table t add n int default 5", "the new column n of public.t has a value"],
      [
        "alter table t add m int default 5; alter table t alter m drop default",
        "the new column m of public.t has a value",
      ],
      ["alter table t rename n to k", "the column n of public.t was dropped or renamed"],
      ["alter table t alter k type oid", "the column k of public.t was retyped"],
      ["alter table t replica identity full", "replica identity of public.t changed"],
      ["alter table t rename to u; alter table u rename to t", "public.t was renamed"],
    ]) {
      expect((await p.step("t", ddl)).reason).toContain(reason);
    }
  });

  test("changes that DDL hid, before it was undone, are not lost", async () => {
    const p = await loaded({}, "create table t (id int primary key, v text not null unique, n int default 0)");
    await p.step("t", "update t set n = -id");
    const identity = (kind) => `alter table t replica identity ${kind}`;
    const swap = "alter table t rename id to x; alter table t rename n to id; alter table t rename x to n";
    const hiders = [
      ...["using index t_v_key", ...(plugin === "pgoutput" ? [] : ["nothing"])].map((kind) => [
        identity(kind),
        identity("default"),
      ]),
      [
        "alter schema public rename to away; set search_path = away",
        "alter schema away rename to public; reset search_path",
      ],
    ];
    const writes = [
      "update t set id = id + 1000 where id = (select min(id) from t)",
      "delete from t where id = (select max(id) from t); update t set id = id + 1000 where id = (select min(id) from t)",
      "with gone as (delete from t where id = (select max(id) from t) returning id) select id into temp last from gone; update t set id = (table last) where id = (select min(id) from t); drop table last",
    ];
    for (const [away, back] of hiders) {
      for (const write of writes) await p.step("t", `${away}; ${write}; ${back}; grant select on t to public`);
    }
    // The key that the hidden UPDATE takes was deleted under the usual identity.
    await p.step(
      "t",
      `delete from t where id = 30; ${hiders[0][0]}; update t set id = 30 where id = 31; ${hiders[0][1]}`,
    );
    await p.step("t", `${swap}; update t set v = 'swapped' where n = 32; ${swap}`);
    await p.step("t", `${swap}; delete from t where n = 33; ${swap}`);
    await p.step("t", identity("full"));
    await p.step("t", `${identity("using index t_v_key")}; update t set id = 5000 where id = 34; ${identity("full")}`);
    await p.step("t", `${identity("using index t_v_key")}; delete from t where id = 35; ${identity("full")}`);
  });

  test("a key is not taken for null when it had the name of an earlier column, which is null", async () => {
    const p = await createPipeline();
    await p.sql("create table t (n int, id int primary key); insert into t values (null, 1), (null, 2)");
    await p.sql("alter table t replica identity full");
    p.mirror("t", {}, { source: { plugin } });
    await p.sync();
    const swap = "alter table t rename id to x; alter table t rename n to id; alter table t rename x to n";
    expect(await p.step("t", `${swap}; delete from t where n = 1; ${swap}`)).toMatchObject({ deleted: 1 });
  });

  test("a new or attached partition costs its own rows", async () => {
    const p = await loaded(
      {},
      "create table t (id int primary key, v text) partition by range (id); create table t1 partition of t for values from (0) to (100)",
    );
    const create = (n) => `create table t${n} partition of t for values from (${n}00) to (${n}99)`;
    expect(await p.step("t", create(2))).toMatchObject({ reason: null, fetched: 0, version: 0 });
    const moved = `${create(3)}; insert into t values (300, 'new'); update t set id = 301 where id = 1`;
    expect(await p.step("t", moved)).toMatchObject({ reason: null, fetched: 2, inserted: 2, deleted: 1 });
    const attached = `
      create table staged (v text, id int primary key); insert into staged values ('old', 1000); truncate staged;
      insert into staged select 's', generate_series(1000, 12000); alter table t attach partition staged for values from (1000) to (20000);
      update t set id = 2 where id = 2; update t set id = 1 where id = 1000`;
    expect(await p.step("t", attached)).toMatchObject({ reason: null, fetched: 11_002, inserted: 11_001 });
    expect(await p.step("t", "delete from t where id = 1001")).toMatchObject({ reason: null, deleted: 1 });
    expect(await p.step("t", "alter table t detach partition staged")).toMatchObject({ reason: null, fetched: 0 });
  });

  test("a child's own column that the parent gains arrives with its values", async () => {
    const p = await loaded(
      {},
      "create table t (id int primary key, v text); create table c (n int, primary key (id)) inherits (t)",
    );
    await p.step("t", "insert into c values (100, 'c', 7)");
    expect((await p.step("t", "alter table t add n int")).reason).toContain("public.c has a value");
  });
});

test("the lake's keys do not vouch for an UPDATE of another table whose key has the same name", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, u int); create table u (id int primary key, v text not null unique);
    create index on t (u); insert into t values (1, 1), (2, 1); insert into u values (1, 'a')`);
  const v = "(select v from u where u.id = t.u)";
  p.mirror("t", { computed: { v } });
  await p.sync();
  const hidden =
    "alter table u replica identity using index u_v_key; update u set id = 2; alter table u replica identity default";
  expect(await p.step("t", hidden, `select *, ${v} from t`)).toMatchObject({ updated: 2 });
});

test("a query is spared what provably does not reach it", async () => {
  const p = await loadedJoin();
  const ddl = `grant select on all tables in schema public to public; alter table orders add extra int default 1;
               alter table customer alter name set default 'x'; insert into status (order_id, state) values (50, 'new')`;
  expect(await p.step("sales", ddl, ORDERS)).toMatchObject({ reason: null, fetched: 1 });

  const query =
    "select id, (select max(note) from customer) as note, (select to_jsonb(c)::text from customer as c where c.id = 1) from orders where id = 1";
  const queries = {
    shadowed: "select id, (select note from customer limit 1) from orders",
    whole: query.replace("max(note)", "max(name)"),
  };
  p.configure(Object.fromEntries(Object.entries(queries).map(([name, sql]) => [name, { query: sql, key: "id" }])));
  await p.sync();
  await p.sql("alter table customer add note text");
  for (const { name, reason } of Object.values(await p.sync())) {
    expect(reason).toContain("a new column, note, which the query may use");
    await p.expectEqual(name, queries[name]);
  }
});

test("a first load ends while GRANTs keep coming", async () => {
  const p = await createPipeline();
  await p.sql("create table t as select generate_series(1, 20) as id");
  p.configure({ t: { query: "select id, pg_sleep(0.02)::text from t", key: "id" } });
  let report: unknown;
  const running = p.sync().then(({ t }) => {
    report = t;
  });
  while (!report)
    await Promise.race([running, p.sql("grant select on t to public; grant usage on schema public to public")]);
  expect(report).toMatchObject({ fetched: 20, version: 0 });
  expect(p.notes.join()).not.toContain("Starting again");
});
