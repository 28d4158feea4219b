/**
 * All that the configuration leaves out holds a marker, and the lake is searched for it after each step of a random
 * history. CHAOS_RUNS sets how many histories, and CHAOS_SEED which.
 */
import { rmSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { syncAndCrash } from "./support/crash.js";
import { holders, MARKER } from "./support/markers.js";
import { createPipeline } from "./support/pipeline.js";

/** These histories are long, so there is one for each four of the other models. */
const RUNS = Math.ceil(Number(process.env.CHAOS_RUNS || 4) / 4);
const SEED = Number(process.env.CHAOS_SEED || 1);

const person = (id, n) =>
  `(${id}, '${MARKER}${id}@host${n % 2}', null, 'city${n % 3}', '{"team": ${n % 3}, "bio": "${MARKER}"}')`;
const SCHEMA = `
  set client_min_messages = warning; set synchronous_commit = off;
  drop schema if exists public, app cascade; create schema public; create schema app;
  create table team (id int primary key, name text);
  create table person (id int primary key, email text not null, hidden bool, city text, doc jsonb);
  create table login (address text primary key, person_id int);
  create table setting (id int primary key, kind text, value text);
  create view listed as select * from person where hidden is not true and city not in ('${MARKER} town', 'nowhere');
  create table app.plain (id int primary key);
  create table app.tokens (id int primary key, token text);
  insert into team select g, 'team' || g from generate_series(0, 2) as g;
  insert into person values ${[0, 1, 2, 3, 4].map((id) => person(id, id))}, (5, '${MARKER}@host0', true, '${MARKER}', '{}');
  insert into login select '${MARKER}' || g, g from generate_series(0, 5) as g;
  insert into setting values (0, 'port', '80'), (1, 'password', '${MARKER}'), (2, 'ratio', '0.5');
  insert into app.tokens values (1, '${MARKER}')`;

/** Each has its key first. */
const QUERIES = {
  cities: "select city as k, count(*) from listed group by 1",
  teams: "select t.id as k, count(p.id) from team t left join person p on (p.doc->>'team')::int = t.id group by 1",
  logins: "select person_id as k, count(*) from login group by 1",
  // Its key takes the old values of two tables.
  hosts: `select split_part(p.email, '@', 2) || t.name as k, count(*)
          from person p join team t on t.id = (p.doc->>'team')::int group by 1`,
  // One column holds numbers of two types, and secrets.
  numbers: `select value::int::text as k, count(*) from setting where kind = 'port' and value <> '${MARKER}!' group by 1
            union all select value::float8 || 'x', count(*) from setting where kind = 'ratio' group by 1`,
};
const MASKED = { exclude: ["email", "doc"], where: "hidden is not true", computed: { k: "md5(email)" } };
const EXPECTED = { ...QUERIES, masked: "select id, hidden, city, md5(email) from person where hidden is not true" };
const ENTRIES = {
  ...Object.fromEntries(Object.entries(QUERIES).map(([name, query]) => [name, { query, key: "k" }])),
  masked: { table: "person", key: "k", ...MASKED },
};

const WRITES = [
  (a, b) => `delete from person where id = ${a}; insert into person values ${person(a, b)}`,
  (a) =>
    `delete from team where id::text = (select doc->>'team' from person where id = ${a}); delete from person where id = ${a}`,
  (a, b) => `insert into team values (${a % 3}, 'team${b}') on conflict (id) do update set name = excluded.name`,
  (a) => `update person set hidden = true, city = '${MARKER}' where id = ${a}`,
  (a, b) => `update person set hidden = false, city = 'city${b}' where id = ${a}`,
  (a, b) => `update person set email = '${MARKER}${a}@host${b}', doc = doc || '{"team": ${b % 3}}' where id = ${a}`,
  (a, b) => `insert into login values ('${MARKER}${a}', ${b}) on conflict (address) do update set person_id = ${b}`,
  (a) => `update login set address = address || '${a}' || md5(address) where person_id = ${a}`,
  (a) => `delete from login where person_id = ${a}`,
  ...[(b) => `'port', '${b}'`, (b) => `'ratio', '${b}.5'`, () => `'password', '${MARKER}'`].map(
    (row) => (a, b) => `delete from setting where id = ${a % 4}; insert into setting values (${a % 4}, ${row(b)})`,
  ),
  (a) => `update app.tokens set token = '${MARKER}${a}'`,
];
const small = fc.nat(6);
const write = fc.tuple(fc.constantFrom(...WRITES), small, small).map(([sql, a, b]) => sql(a, b));
const EVENTS = ["none", "none", "none", "bad value", "bad lookup", "crash", "rename", "backfill"];
/** Every history has every event. */
const history = fc.record({
  events: fc.shuffledSubarray(EVENTS, { minLength: EVENTS.length }),
  batches: fc.infiniteStream(fc.array(write, { minLength: 3, maxLength: 5 })),
  crashAt: fc.nat(30),
});

test(`nothing that is left out reaches the lake, in ${RUNS} histories of seed ${SEED}`, {
  timeout: 60_000 + RUNS * 40_000,
}, async () => {
  const p = await createPipeline();
  const expectClean = async (step) => expect(await holders(p.lake), step).toEqual([]);

  async function play(event, crashAt) {
    if (event === "bad value") {
      await p.sql(`insert into setting values (9, 'port', '${MARKER}')`);
      expect((await p.failure()).message).toContain(MARKER);
      await expectClean(event);
      await p.sql("delete from setting where id = 9");
    } else if (event === "bad lookup") {
      // With old rows in the WAL there is no index, and lookups meet a row that no snapshot had.
      await p.sql("alter table setting replica identity full");
      await p.sync();
      await p.sql(`insert into setting values (7, 'port', '${MARKER}'), (8, 'port', '8080')`);
      await p.sql("update setting set kind = 'password' where id = 7");
      expect((await p.sync()).numbers.reason).toContain("fails");
      await p.sql("alter table setting replica identity default");
    } else if (event === "crash") {
      await syncAndCrash(p, crashAt);
    } else if (event === "rename")
      await p.sql("alter table app.tokens rename to api_keys; create view app.tokens as table app.api_keys");
    else if (event === "backfill") {
      await p.sql("insert into login values ('new', 99)");
      await p.sync({ full: true, tables: ["logins"], where: `k::text <> '${MARKER}'` });
    }
    await expectClean(event);
  }

  const property = fc.asyncProperty(history, async ({ events, batches, crashAt }) => {
    await p.sql(SCHEMA);
    rmSync(p.lake, { recursive: true, force: true });
    p.configure(ENTRIES, { schemas: { app: { exclude: ["tokens"] } } });
    await p.sync();
    await expectClean("the first load");
    for (const event of events) {
      const batch = batches.next().value.join(";");
      await p.sql(batch);
      await play(event, crashAt);
      const reports = await p.sync();
      await expectClean(batch);
      for (const [name, query] of Object.entries(EXPECTED)) {
        await p.expectEqual(name, query);
        // With no link index at all, nothing would leak either.
        if (event === "none") expect(reports[name], name).toMatchObject({ strategy: "incremental" });
      }
    }
  });
  await fc.assert(property, { numRuns: RUNS, seed: SEED, endOnFailure: true });
});
