import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

const SHOP = `
  create table customer (id int primary key, name text, country varchar(2));
  create table product (id int primary key, kind text);
  create table orders (id int primary key, customer_id bigint, at timestamp not null);
  create table line (id int primary key, order_id int, product_id int, amount int);
  insert into customer select g, 'c' || g, 'C' || g % 5 from generate_series(0, 9) as g;
  insert into product select g, 'k' || g % 4 from generate_series(0, 7) as g;
  insert into orders select g, g % 10, timestamp '2020-01-15' + g * interval '10 days' from generate_series(0, 29) as g;
  insert into line select g, g / 2, g % 8, g from generate_series(0, 59) as g`;

/** A pipeline of the given tables, each `[key, query]`, already loaded. */
async function loaded(tables, schema = SHOP, settings = {}) {
  const p = await createPipeline();
  await p.sql(schema);
  const entries = Object.entries(tables);
  p.configure(Object.fromEntries(entries.map(([name, [key, query]]) => [name, { query, key, ...settings }])));
  await p.sync();
  /** Makes a change, syncs, and has every table compared in full. */
  const change = async (statement) => {
    await p.sql(statement);
    const reports = await p.sync();
    for (const { name, status } of (await verify(p.config)).tables) expect([name, status]).toEqual([name, "equal"]);
    return reports;
  };
  return { p, change };
}

const strategies = (reports) => Object.values(reports).map(({ name, strategy, reason }) => [name, reason ?? strategy]);
const allIncremental = (reports) => Object.keys(reports).map((name) => [name, "incremental"]);

test("a group keyed by two tables is found when every row that led to it goes at once", async () => {
  const { change } = await loaded({
    t: [
      ["country", "kind"],
      `select country, kind, sum(amount) from line join orders o on o.id = order_id
       join customer c on c.id = customer_id join product p on p.id = product_id group by 1, 2`,
    ],
  });
  await change("update customer set country = 'ZZ' where id = 1; delete from orders where id in (11, 21)");
  const { t } = await change("delete from line where order_id = 1; delete from orders where id = 1");
  expect(t).toMatchObject({ strategy: "incremental", deleted: 2, fetched: 0 });
});

test("a key that is an expression is computed from the old and the new values", async () => {
  const keys = [
    "date_trunc('month', at)::date",
    "extract(year from at)",
    "to_char(at at time zone 'UTC' at time zone 'Asia/Tokyo', 'YYYY \"é\\\\\" Q')",
    "date_bin('45 days 01:02:00.5', at, timestamp '1999-12-31 01:02:03.004')",
    "at::date - date '1970-01-02'",
    "(floor(customer_id / -2.50) * 12345.678 + 0.00001 + 1e10)::text",
    "(customer_id * 0.5::float8 + 5000000000)::bigint",
    "case customer_id % 3 when 0 then 'low'::size when 1 then 'high' else 'it''s' end",
    "customer_id in (1, 2, 3) and not at is null",
    "concat_ws('-', 'c', nullif(customer_id, 4), greatest(customer_id, 3))",
    "jsonb_build_object('a b', array[customer_id]) #>> '{a b,0}'",
    "upper(('i' || customer_id) collate \"POSIX\")",
    "twice(customer_id)",
  ];
  const { change } = await loaded(
    Object.fromEntries(keys.map((key, at) => [`t${at}`, ["k", `select ${key} as k, sum(id) from orders group by 1`]])),
    `${SHOP}; create type size as enum ('low', 'high', 'it''s');
     create function twice(bigint) returns bigint immutable language sql as 'select 2 * $1'`,
  );
  const reports = await change("update orders set customer_id = 41, at = '1999-03-04' where id = 3");
  expect(strategies(reports)).toEqual(allIncremental(reports));
  for (const { name, fetched } of Object.values(reports)) expect(fetched, name).toBeLessThanOrEqual(2);
});

test("what cannot be traced reconciles and names the construct, while the other sources stay incremental", async () => {
  const joined = (more) => `select o.id, c.name from orders o join customer c on c.id = customer_id ${more}`;
  const cases = {
    "no equality ties to the outer row": joined("where o.id < (select avg(amount) from line)"),
    "either side may be null": joined("where o.id not in (select order_id from line where amount > 50)"),
    "a LIMIT": joined("join (select order_id from line order by amount desc limit 1) l on order_id = o.id"),
    "a window function": joined(
      "join (select id, rank() over (order by amount) from line) l on l.id = o.id and rank < 9",
    ),
    "a join that has no equality": joined("join line l on l.amount >= o.id and l.id = 20"),
    "a recursive query": joined(`where o.id in (
      with recursive r (id) as (select 9 union select order_id from line join r using (id)) select id from r)`),
    ROLLUP: joined("join (select order_id from line group by rollup (order_id)) l on order_id = o.id"),
    "a function that reads it": joined("where has_lines(o.id)"),
  };
  const { change } = await loaded(
    Object.fromEntries(Object.values(cases).map((query, at) => [`t${at}`, ["id", query]])),
    `${SHOP}; create function has_lines(int) returns bool stable language sql as 'select count(*) > 0 from line where order_id = $1'`,
    { depends_on: [] },
  );
  const followed = await change("update customer set name = 'new' where id = 2; delete from orders where id = 4");
  expect(strategies(followed)).toEqual(allIncremental(followed));
  const reports = Object.values(await change("update line set amount = 99, order_id = 0 where id in (8, 9, 20)"));
  for (const [at, construct] of Object.keys(cases).entries()) {
    expect(reports[at]).toMatchObject({ reason: expect.stringContaining(construct), remedy: expect.any(String) });
    expect(reports[at].reason).toContain("public.line changed");
  }
});

test("a key that no source row determines is not traced, and one that an equality determines is", async () => {
  const { change } = await loaded({
    ranked: ["n", "select row_number() over (partition by id % 1 order by id) as n, amount from line"],
    least: ["n", "select min(id) as n, count(*) from line group by order_id"],
    spine: ["n", "select n, sum(amount) from generate_series(0, 9) as n left join line on product_id = n group by n"],
    total: ["n", "select 1 as n, sum(amount) from line"],
  });
  expect(strategies(await change("delete from line where id = 2"))).toEqual([
    ["ranked", expect.stringContaining("a key that a window function computes")],
    ["least", expect.stringContaining("a key that an aggregate computes")],
    ["spine", "incremental"],
    ["total", "incremental"],
  ]);
});

test("NOT IN is traced for as long as a constraint rules out nulls", async () => {
  const { change } = await loaded(
    {
      t: [
        "id",
        "select id from orders where id not in (select order_id from line) or id <> all (select id from product)",
      ],
    },
    `${SHOP}; alter table line alter order_id set not null`,
  );
  expect((await change("delete from line where order_id = 3")).t).toMatchObject({
    strategy: "incremental",
    inserted: 1,
  });
  const { t } = await change("alter table line alter order_id drop not null; insert into line values (99, null)");
  expect(t).toMatchObject({ strategy: "reconcile", deleted: 1 });
});

test("a grouped value that can be written in two ways never stands in for the other", async () => {
  const { change } = await loaded(
    {
      text: ["k", "select n::text as k, count(*) from t group by n"],
      number: ["n", "select distinct n from t"],
      joined: ["id", "select u.id from u join (select n from t group by n) g on g.n::text = u.code"],
      cased: ["id", "select u.id, count(t.id) from u left join t on t.name = u.code group by 1"],
    },
    `create extension citext;
     create table t (id int primary key, n numeric, name citext); insert into t values (1, 1.0, 'a'), (2, 1.00, 'b');
     create table u (id int primary key, code citext); insert into u values (1, '1.0'), (2, '1.00'), (3, 'A')`,
  );
  const reports = await change("delete from t where id = 1");
  expect(reports.text.reason).toContain("1.0 and 1.00");
  expect(reports.joined).toMatchObject({ inserted: 1, deleted: 1 });
  expect(reports.cased).toMatchObject({ strategy: "incremental", updated: 1 });
});

test("tables that share a tenant column are followed along their own keys, not across the tenant", async () => {
  const { change } = await loaded(
    {
      t: [
        ["tenant", "id"],
        `select a.tenant, a.id, c.v from a join b on b.tenant = a.tenant and b.id = a.b_id
         join c on c.tenant = b.tenant and c.id = b.c_id`,
      ],
    },
    `create table a (tenant int, id int, b_id int, primary key (tenant, id));
     create table b (tenant int, id int, c_id int, primary key (tenant, id));
     create table c (tenant int, id int, v int, primary key (tenant, id));
     ${["a", "b", "c"].map((name) => `insert into ${name} select g % 2, g / 2, g / 2 from generate_series(0, 39) as g`).join(";")}`,
  );
  expect((await change("update c set v = -1 where (tenant, id) = (1, 7)")).t).toMatchObject({ fetched: 1, updated: 1 });
});

test("a view needs only a key, and names of any shape are only names", async () => {
  const p = await createPipeline();
  const long = "(".repeat(60);
  await p.sql(`
    create table "a b" ("id " int primary key, "{x}" int, "${long}" int); insert into "a b" values (1, 1, 1), (2, 1, 2);
    create view v as with ":c d" as (select * from "a b") select "{x}" as given, sum("${long}") from ":c d" as found group by 1`);
  p.configure({ v: { table: "v", key: "given" } });
  await p.sync();
  expect(await p.step("v", `update "a b" set "{x}" = 2 where "id " = 2`)).toMatchObject({ strategy: "incremental" });
});

test("a role that may read only the view reconciles where a lookup would need the tables", async () => {
  const p = await createPipeline();
  await p.sql(`${SHOP}; create view v as select o.id, name from orders o join customer c on c.id = customer_id`);
  const { url } = await createRole(p, "alter role $role replication; grant select on v to $role");
  p.configure({ v: { table: "v", key: "id" } }, { source: { url, plugin: "test_decoding" } });
  await p.sync();
  expect((await p.step("v", "delete from orders where id = 1")).strategy).toBe("incremental");
  expect((await p.step("v", "delete from customer where id = 2")).reason).toContain("only through a view");
});

test("a wrong rule is harmless where the query is traced, and is named where it is not", async () => {
  const { p, change } = await loaded(
    {
      t: [
        "id",
        "select o.id, name, (select max(amount) from line) from orders o join customer c on c.id = customer_id",
      ],
    },
    SHOP,
    { follow: { customer: "id", orders: "id", line: "id" } },
  );
  expect(p.warnings.filter((warning) => warning.includes("follow"))).toEqual([
    expect.stringMatching(/id of public.customer for the key, which the query does not tie to it/),
    expect.stringMatching(/id of public.line for the key, but a change reaches other rows too/),
  ]);
  expect((await change("update customer set name = 'new' where id = 2")).t).toMatchObject({ updated: 3 });
  await p.sql("update line set amount = 99 where id = 1");
  await p.sync();
  const [{ status, note }] = (await verify(p.config)).tables;
  expect([status, note]).toEqual([
    "different",
    expect.stringContaining("follow rule for public.line is the likely cause"),
  ]);
});

test("plan shows each source's path, its link index, and the index that a hop lacks", async () => {
  const query = `
    select o.id, name, (select sum(amount) from line where order_id = o.id)
    from orders o join customer c on c.id = customer_id`;
  const { p } = await loaded({ t: ["id", query] });
  const effect = async () => (await plan(p.config)).tables[0].effect;
  expect(await effect()).toMatchObject({
    upkeep: "incremental",
    sources: [
      {
        table: "public.customer",
        followed_by: ["id to public.orders (customer_id), which gives orders.id"],
        digests: ["id", "name"],
      },
      { table: "public.orders", followed_by: ["id"] },
      { table: "public.line", followed_by: ["order_id"], link_index: ["id", "order_id"] },
    ],
    reconciles_if: [],
    risks: [],
    warnings: [
      "following a change scans public.orders; to avoid it: create index on public.orders (customer_id)",
      "fetching a changed key scans public.line; to avoid it: create index on public.line (order_id)",
    ],
  });
  await p.sql("create index on orders (customer_id); create index on line (order_id)");
  expect((await effect()).warnings).toEqual([]);
});

test("a lookup that fails on a row which only an unsupported expression filters out means a reconcile", async () => {
  const { change } = await loaded(
    { t: ["k", "select checked(amount) as k, count(*) from line where (amount, id) >= (0, 0) group by 1"] },
    `${SHOP}; alter table line replica identity full; create function checked(n int) returns int immutable language plpgsql as
     'begin if n < 0 then raise ''negative''; end if; return n / 10; end'`,
  );
  expect((await change("update line set amount = -1 where id = 1")).t.reason).toMatch(
    /public.line .* fails: a statement failed \(SQLSTATE P0001\)$/,
  );
});

test("many outer joins and stacked models are traced, and too many unions are not", async () => {
  const joins = Array.from(
    { length: 20 },
    (_, at) => `left join orders o${at + 1} on o${at + 1}.id = o${at}.customer_id`,
  );
  const either = "(select id, customer_id from orders union select id, id from customer)";
  const stacked = Array.from(
    { length: 5 },
    (_, at) => `m${at + 1} as (select id, customer_id, a.n + b.n as n from m${at} a
                               join (select customer_id, sum(n) as n from m${at} group by 1) b using (customer_id))`,
  );
  const unions = Array.from(
    { length: 12 },
    (_, at) => `join ${either} u${at + 1} on u${at + 1}.id = u${at}.customer_id`,
  );
  // As dbt_utils writes a date spine.
  const bits = [...Array(11).keys()];
  const spine = `with bit as (select 0 as n union all select 1)
    select (date '2020-01-01' + interval '1 day' * row_number() over ())::date as day
    from ${bits.map((at) => `bit b${at}`)} where ${bits.map((at) => `b${at}.n * ${2 ** at}`).join(" + ")} < 99`;
  const { change } = await loaded({
    joins: ["id", `select o0.id, o20.at from orders o0 ${joins.join(" ")}`],
    stacked: [["id", "customer_id"], `with m0 as (select *, 1 as n from ${either} u), ${stacked} table m5`],
    spine: ["day", `select day, count(id) from (${spine}) days left join orders on at::date = day group by 1`],
    unions: ["id", `select distinct u0.id from orders u0 ${unions.join(" ")}`],
  });
  expect(strategies(await change("delete from orders where id = 1"))).toEqual([
    ["joins", "incremental"],
    ["stacked", "incremental"],
    ["spine", "incremental"],
    ["unions", expect.stringContaining("too many combinations")],
  ]);
});
