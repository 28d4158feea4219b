/** What Postgres reads for a small change to a model, as a share of what its whole query reads. */
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

const LIBRARY = `
  create table reader (id int primary key, card varchar(12) not null, town text);
  create table loan (id int primary key, reader_id int, at timestamptz not null, shelf text, tags text[]) partition by hash (id);
  create table loan0 partition of loan for values with (modulus 2, remainder 0);
  create table loan1 partition of loan for values with (modulus 2, remainder 1);
  create table fine (id int primary key, loan_id int, card varchar(12), cents int);
  insert into reader select g, 'R-' || g, nullif('town ' || g % 400, 'town 7') from generate_series(1, 1500) as g;
  insert into loan select g, nullif(1 + g * 7 % 1400, 8), timestamptz '2020-01-01Z' + g * interval '7 hours', 's-' || g % 900, array['a', 'b' || g]
    from generate_series(1, 4000) as g;
  insert into fine select g, 1 + g * 11 % 3900, 'R-' || 1 + g % 1300, g % 97 from generate_series(1, 3000) as g;
  create view fined as select loan_id, sum(cents)::int as cents from fine group by 1;
  create view ranked as
    select id, reader_id, cents, rank() over (partition by reader_id order by at, id) from loan left join fined on loan_id = id`;

const hashed = (...values) =>
  `md5(${values.map((it) => `coalesce(cast(${it} as text), '_none_')`).join(" || '-' || ")})`;

const MODELS = {
  views: ["id", "with fine as (select 1 as cents) select ranked.* from ranked, fine"],
  read_twice: [
    "id",
    `with loans as (select * from loan)
     select r.id, (select count(*) from loans where reader_id = r.id), owed
     from reader r left join (select reader_id, sum(cents) as owed from loans join fine on loan_id = loans.id group by 1) f on f.reader_id = r.id`,
  ],
  latest_by_text: [
    "id",
    `select r.id, f.cents from reader r
     left join (select distinct on (card) * from fine order by card, id desc) f using (card)`,
  ],
  full_join: ["id", "select id, card, shelf from (select id, card from fine) f full join loan using (id)"],
  not_in: ["id", "select id from loan where id not in (select loan_id from fine where loan_id is not null)"],
  daily: [
    "day",
    "select (at at time zone 'Asia/Tokyo')::date as day, sum(cents) from loan join fine on loan_id = loan.id group by 1",
  ],
  stand_in: [
    "town",
    "select coalesce(town, 'none') as town, count(l.id) from reader r left join loan l on reader_id = r.id group by 1",
  ],
  hashed_text: [
    "k",
    `select ${hashed("shelf", "reader_id")}::uuid as k, * from (select shelf, reader_id, count(*) from loan group by 1, 2) l`,
  ],
  hashed_flag: [
    "k",
    `select ${hashed("reader_id", "late")} as k, * from (select reader_id, id > 9 as late, count(*) from loan group by 1, 2) l`,
  ],
  hashed_arms: [
    "k",
    `select k, sum(n) over (partition by loan_id) from (
         select md5('loan-' || id) as k, id as loan_id, 1 as n from loan
         union all select md5(concat_ws(':', 'fine', id)), loan_id, cents from fine) entries`,
  ],
  hashed_join: [
    "id",
    `select l.id, town from (select id, ${hashed("reader_id")} as k from loan) l
     join (select ${hashed("id")} as k, town from reader) r using (k)`,
  ],
  hashed_optional: [
    "id",
    `select f.id, town from (select fine.id, ${hashed("reader_id")} as k from fine left join loan on loan.id = loan_id) f
     left join (select ${hashed("id")} as k, town from reader) r using (k)`,
  ],
  hashed_varchar: [
    "id",
    `select r.id, count(f.id) from reader r left join fine f on ${hashed("f.card")} = ${hashed("r.card")} group by 1`,
  ],
  unnested: [["id", "tag"], "select id, unnest(tags) as tag from loan"],
  hashed_place: [
    "k",
    `select ${hashed("id", "n")} as k, id, tag from loan, unnest(tags) with ordinality as t (tag, n)`,
  ],
  numbered: [
    ["reader_id", "n"],
    "select reader_id, row_number() over (partition by reader_id order by id) as n, shelf from loan",
  ],
};

async function library(models, settings = {}) {
  const p = await createPipeline();
  await p.sql(`${LIBRARY}; analyze`);
  const tables = Object.entries(models).map(([name, [key, query]]) => [name, { key, query, ...settings[name] }]);
  p.configure(Object.fromEntries(tables));
  const warnings = async () => (await plan(p.config)).tables.flatMap(({ effect }) => effect.warnings);
  return { p, warnings };
}

test("given the indexes that plan names, a small change reads under 5% of what the whole query does", async () => {
  const { p, warnings } = await library(MODELS, { numbered: { keep: "history" } });
  const indexes = new Set((await warnings()).map((warning) => /create index on .*/.exec(warning)?.[0] ?? warning));
  expect([...indexes].map((it) => it.replace("create index on public.", "")).sort()).toEqual([
    "fine ((md5(coalesce(card::text, '_none_'))))",
    "fine (card)",
    "fine (loan_id)",
    "loan (at)",
    "loan (reader_id)",
    "loan (reader_id, (text((id > 9))))",
    "loan (shelf, reader_id)",
    "reader ((md5(card)))",
    "reader (card)",
    "reader (town)",
  ]);
  await p.sql([...indexes].join(";"));
  expect(await warnings()).toEqual([]);

  const whole = await p.sync();
  for (const change of [
    "update loan set reader_id = null, shelf = 'a-1', at = '2021-03-14 07:30Z', tags = '{c}' where id = 40; update fine set loan_id = 9 where id = 5",
    "delete from loan where id = 40; insert into fine values (9000, 41, 'R-3', 5); update reader set town = null where id = 3",
  ]) {
    await p.sql(change);
    // Before the sync too, when the changed keys are among those that it samples.
    const pending = await verify(p.config, { tables: ["views", "hashed_text", "hashed_place", "numbered"] });
    expect(pending.tables.map(({ status }) => status)).toEqual(Array(4).fill("pending"));
    expect(pending.ok).toBe(true);
    const dear = Object.values(await p.sync())
      .filter(
        ({ name, strategy, source_rows }) => strategy !== "incremental" || source_rows > 0.05 * whole[name].source_rows,
      )
      .map(({ name, reason, source_rows }) => [name, reason ?? source_rows]);
    expect(dear).toEqual([]);
  }
  const { tables } = await verify(p.config);
  expect(tables.filter(({ status }) => status !== "equal")).toEqual([]);
  expect(tables[0].checks).toEqual([{ check: "slices", status: "passed", failures: 0, examples: [] }]);
});

test("where a table cannot be sliced, plan names the construct, and the rows are still right", async () => {
  const { p, warnings } = await library({
    barrier: ["id", "select id, rank from guarded"],
    mixed: ["k", "select r.id * 10000 + l.id as k from reader r join loan l on reader_id = r.id"],
    few: ["id", "select id, count(*) over (partition by kind) from visit"],
    // A loan that is read only to be counted has no visit in the slice.
    failing: [
      "id",
      `with rated as materialized (select id, reader_id, 100 / (select count(*) from visit where visit.id = loan.id) as rate from loan)
       select rated.id, rate, count(other.id) from rated left join loan other using (reader_id) group by 1, 2`,
    ],
  });
  await p.sql(`
    create view guarded with (security_barrier) as select id, rank() over (partition by reader_id order by id) from loan;
    create table visit as select g as id, g % 3 as kind from generate_series(1, 4000) as g;
    alter table visit add primary key (id); create index on loan (reader_id); create index on fine (loan_id); analyze visit`);
  expect(await warnings()).toEqual([
    expect.stringMatching(/reads all of public.loan, because of the view public.guarded, which is a security barrier/),
    ...Array(2).fill(expect.stringMatching(/reads all of public.(loan|reader), because of a key that one expression/)),
    expect.stringMatching(/reads much of public.visit, since .* by kind, of which there are about 3 values/),
  ]);
  await p.sync();
  await p.sql("update loan set reader_id = 15 where id = 40; delete from visit where id = 4001");
  expect(Object.values(await p.sync()).map(({ reason }) => reason)).toEqual(Array(4).fill(null));
  expect((await verify(p.config)).ok).toBe(true);
});

test("a view's text never takes its place past its owner's rights, or with another meaning", async () => {
  const { p } = await library({});
  // The new function would take the name in the view's text. The role is a superuser only to set the pipeline up.
  const { url } = await createRole(
    p,
    `alter role $role superuser; create view sized as select id, cardinality(tags) as n, rank() over (partition by reader_id order by id) from loan;
     create function cardinality(text[]) returns int immutable language sql as 'select -1'`,
  );
  p.configure({ sized: { table: "sized", key: "id" }, ranked: { table: "ranked", key: "id" } }, { source: { url } });
  await p.sync();
  await p.sql(
    `alter table fine enable row level security; create policy small on fine using (cents < 3);
     alter role ${p.name}_role nosuperuser replication; grant select on all tables in schema public to public`,
  );
  await p.sync();
  const { sized, ranked } = await p
    .sql("update loan set at = '2019-01-01Z', tags = '{}' where id = 12")
    .then(() => p.sync());
  expect([sized.strategy, ranked.strategy]).toEqual(["incremental", "incremental"]);
  for (const name of ["sized", "ranked"]) await p.expectEqual(name);
});
