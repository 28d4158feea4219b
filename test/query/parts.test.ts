import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { holders, MARKER } from "../support/markers.js";
import { createPipeline } from "../support/pipeline.js";

async function loaded(schema, queries) {
  const p = await createPipeline();
  await p.sql(schema);
  p.configure(Object.fromEntries(queries.map((query, at) => [`q${at}`, { query, key: "id" }])));
  await p.sync();
  const change = async (statement, most) => {
    await p.sql(statement);
    for (const [at, { name, reason, fetched }] of Object.values(await p.sync()).entries()) {
      expect([queries[at], reason]).toEqual([queries[at], null]);
      expect(fetched, queries[at]).toBeLessThanOrEqual(most);
      await p.expectEqual(name, queries[at]);
    }
  };
  return { p, change };
}

test("joins on subscripts and fields are traced, and their link index holds no other part", async () => {
  const parts = [
    "s.doc['in'][0]::int",
    "s.list[2]",
    "(s.list[2:])[1]",
    '(s.place)."The city"',
    '(s.places[1])."The city"',
  ];
  const { p, change } = await loaded(
    `create type address as (street text, "The city" int); create domain place as address;
     create table city as select g as id, 'a' as name from generate_series(0, 9) as g; alter table city add primary key (id);
     create table shop (id int primary key, doc jsonb, list int[], place place, places address[]);
     create function shop(id int, city int) returns shop language sql as $$
       select id, jsonb_build_object('in', array[city], 'note', '${MARKER}'), array[0, city],
              row('${MARKER}', city)::place, array[row('${MARKER}', city)::address] $$;
     insert into shop select (shop(g, g % 10)).* from generate_series(1, 20) as g`,
    parts.flatMap((part, at) => [
      `select s.id, c.name from shop s join city c on c.id = ${part}`,
      ...(at % 2 ? [] : [`select c.id, count(s.id) from city c left join shop s on c.id = ${part} group by 1`]),
    ]),
  );
  await change(
    "update city set name = 'b' where id = 7; delete from shop where id = 1; insert into shop select * from shop(1, 2)",
    3,
  );
  expect(await holders(p.lake)).toEqual([]);
});

test("a cast is tried only on the rows that pass its filters, and plan names a partial index", async () => {
  const on = (r) => `${r}.kind = 'post' and ${r}.author <> '${MARKER}' and ${r}.target::int = p.id`;
  const { p, change } = await loaded(
    `create table post (id int primary key, title text); insert into post select generate_series(1, 60), 'a';
     create table remark (id int primary key, kind text, target text, author text default '');
     insert into remark select g, 'post', g from generate_series(1, 60) as g; insert into remark values (0, 'page', 'home');
     create table vote (like remark including all); alter table vote replica identity full; insert into vote table remark`,
    [
      `select r.id, p.title from remark r join post p on ${on("r")}`,
      `select p.id, count(v.id) from post p left join vote v on ${on("v")} group by 1`,
      `select p.title || v.author as id, count(*) from vote v join post p on ${on("v")} or v.kind = 'pin' and v.id = p.id group by 1`,
    ],
  );
  const other = (table) => `insert into ${table} values (100, 'page', 'about'); delete from ${table} where id = 0`;
  await change(`${other("remark")}; ${other("vote")}; update post set title = 'b' where id = 1`, 2);
  await change(
    "update vote set kind = 'page', target = 'faq' where id = 2; update post set title = 'c' where id = 2",
    2,
  );
  expect(await holders(p.lake)).toEqual([]);

  const advice = async () =>
    (await plan(p.config)).tables[0].effect.warnings.join("\n").match(/create index on public.remark .*/)?.[0];
  const statement = await advice();
  expect(statement).toContain("where (kind = 'post')");
  await p.sql(statement);
  expect(await advice()).toBeUndefined();
});
