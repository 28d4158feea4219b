/** Random keyed queries over a small schema, and random changes to it. */
import fc from "fast-check";
import { MARKER } from "./markers.js";

const TABLES = ["a", "b", "c", "d"];

/** `b` logs old rows whole, `c` is partitioned, and `d` has a composite key. The others need link indexes. No query shows a marker or uses `spare`. */
export const SCHEMA = `
  create type pair as (x int, y int);
  create table a (id int primary key, x int, y int, v int not null);
  create table b (id int primary key, x int, y int, v int not null);
  alter table b replica identity full;
  create table c (id int primary key, x int, y bigint, v int not null) partition by hash (id);
  create table c0 partition of c for values with (modulus 2, remainder 0);
  create table c1 partition of c for values with (modulus 2, remainder 1);
  create table d (id int, x int, y int, v int not null, kind text default '${MARKER}', primary key (kind, id));
  ${TABLES.map((name) => `alter table ${name} add note text default '${MARKER}', add spare int default 0`).join("; ")};
  ${["a", "b", "c0", "c1", "d"].map((name) => `alter table ${name} set (autovacuum_enabled = off)`).join("; ")}`;

/** Every id and every reference is below this, so that most references find a row. */
const IDS = 12;

const hashed = (...values) => `md5(${values.map((it) => `coalesce(${it}::text, '_')`).join(" || '-' || ")})`;

/** Shapes whose key ends in a number that no source row holds. */
const NUMBERED = [
  (l) =>
    `select k, j * 3 + n::int as j, u.x, y, v from (${l}) l, unnest(array_remove(array[x, y], null)) with ordinality u (x, n)`,
  (l) => `select x as k, (row_number() over (partition by x order by k, j))::int as j, y as x, k as y, v from (${l}) l`,
];

/**
 * Each shape makes a query from two others, `l` and `r`, and a table `t`. Every query has the columns k, j, x, y and v,
 * where (k, j) is a key.
 */
const SHAPES = [
  (l) => `select * from (${l}) l where v % 3 <> 0 or x is null`,
  (l) => `select k, j, y as x, x as y, v from (${l}) l`,
  ...["join", "left join"].flatMap((join) => [
    (l, _, t) => `select k, j, t.x, l.y, l.v + coalesce(t.v, 0) as v from (${l}) l ${join} ${t} t on t.id = l.x`,
    (l, r) => `
      select k, j, x, r.y, l.v + coalesce(r.v, 0) as v
      from (${l}) l ${join} (select x, max(y) as y, sum(v)::int as v from (${r}) r group by x) r using (x)`,
    (l, r) => `
      select coalesce(l.y, -1) as k, coalesce(r.y, -1) as j, min(l.x) as x, max(r.k) as y, sum(l.v + coalesce(r.v, 0))::int as v
      from (${l}) l ${join} (${r}) r on r.k = l.x group by 1, 2`,
    (l, r, t) => `
      select l.k, coalesce(r.j + r.k, -1) as j, min(t.x) as x, max(t.y) as y, sum(l.v + t.v)::int as v
      from (${l}) l join ${t} t on t.x = l.y ${join} (${r}) r on r.x = t.y and r.v > 1 group by 1, 2`,
  ]),
  (l, _, t) => `select k, j, l.x, t.y, l.v from ${t} t right join (${l}) l on t.id = l.y and t.v > 2`,
  (l, _, t) =>
    `select k, j, l.x, l.y, coalesce(t.v, -l.v) as v from (${l}) l left join ${t} t on t.id = l.x where t.id is null`,
  (l, _, t) => `
    select k, j, l.x, l.y, sum(t.v)::int as v from (${l}) l, ${t} t where t.id = l.x or t.id = l.y group by k, j, l.x, l.y`,
  (l, _, t) => `
    select k, j, l.x, u.y, l.v + coalesce(u.v, 0) as v
    from (${l}) l left join ${t} t on t.id = l.x left join a u on u.id = coalesce(t.y, l.y)`,
  (l, r) => `
    select x as k, 0 as j, l.y as x, r.y, coalesce(l.v, 0) + coalesce(r.v, 0) as v
    from (select x, min(y) as y, sum(v)::int as v from (${l}) l where x is not null group by x) l
    full join (select k as x, min(y) as y, sum(v)::int as v from (${r}) r group by k) r using (x)`,
  (l) => `select x as k, 0 as j, x, max(y) as y, sum(v)::int as v from (${l}) l where x is not null group by x`,
  (l) => `
    select coalesce(x, y, 0) / 2 as k, case when y > 5 then 1 else 0 end as j, min(k) as x, max(k) as y, count(*)::int as v
    from (${l}) l group by 1, 2 having sum(v) > 2`,
  // Their keys may be null.
  (l) => `select x as k, y as j, min(k) as x, max(j) as y, sum(v)::int as v from (${l}) l group by x, y`,
  (l, _, t) => `
    select l.y as k, t.x as j, min(l.x) as x, max(t.y) as y, sum(l.v)::int as v
    from (${l}) l left join ${t} t on t.id = l.x group by 1, 2`,
  (l) => `select distinct coalesce(x, -1) as k, coalesce(y, -1) as j, x, y, 1 as v from (${l}) l`,
  (l, r) => `select k, j, x, y, v + (select count(*) from (${r}) r where r.x = l.k)::int as v from (${l}) l`,
  (l, _, t) => `select k, j, (select t.x from ${t} t where t.id = l.x) as x, y, v from (${l}) l`,
  (l, r) => `
    select k, 0 as j, min(x) as x, min(y) as y, sum((select max(v) from (${r}) r where r.y = l.x))::int as v
    from (${l}) l group by k having not exists (select from b where b.x = l.k and b.v = 0)`,
  ...["exists", "not exists"].map(
    (test) => (l, r) => `select * from (${l}) l where ${test} (select from (${r}) r where r.x = l.y and r.v > 1)`,
  ),
  (l, r) => `select * from (${l}) l where x in (select y from (${r}) r)`,
  (l, r) => `select * from (${l}) l where v < 3 or (x, j) in (select k, j from (${r}) r where v > 3)`,
  (l, r) => `select * from (${l}) l where k not in (select x from (${r}) r where x is not null and v > 4)`,
  (l, r) => `select * from (${l}) l where x not in (select y from (${r}) r where v > 6)`,
  (l, r) => `
    select l.k, l.j, top.x, l.y, l.v + coalesce(top.v, 0) as v
    from (${l}) l left join lateral (select * from (${r}) r where r.y = l.x order by v, k, j limit 1) top on true`,
  (l, r) => `
    select k, j, x, y, total::int as v
    from (${l}) l, lateral (select count(*) + l.v as total from (${r}) r where r.x is not distinct from l.x) s`,
  (l) =>
    `select k, coalesce(j, -99) * 2 + side as j, u.x, l.y, v from (${l}) l, lateral (values (0, l.x), (1, l.y)) u (side, x)`,
  (l) => `select k, j, x, y, (sum(v) over (partition by x order by k, j))::int as v from (${l}) l`,
  (l) =>
    `select k, j, x, y, (count(*) over (partition by x, j) + max(v) over (partition by y))::int as v from (${l}) l`,
  (l) => `select distinct on (x) k, j, x, y, v from (${l}) l order by x, v desc, k, j`,
  (l, r) =>
    `select k, j * 2 as j, x, y, v from (${l}) l union all select k, coalesce(j, -99) * 2 + 1, x, y, v from (${r}) r`,
  ...["union", "except", "intersect"].map(
    (operation) => (l, r) =>
      `
    select k, 0 as j, k as x, null::int as y, 1 as v
    from (select x as k from (${l}) l ${operation} select y from (${r}) r) u where k is not null`,
  ),
  (l) => `
    with w as (${l}), unread as (select * from d)
    select w.k, w.j, w.x, w.y, w.v + count(other.k)::int as v from w left join w other on other.x = w.k group by 1, 2, 3, 4, w.v`,
  // Only a part of these keys can be traced.
  ...NUMBERED,
  (l, _, t) =>
    `select l.k, t.id as j, min(l.x) as x, max(t.y) as y, sum(l.v)::int as v from (${l}) l join ${t} t on t.v > l.v + 4 group by 1, 2`,
  (l, _, t) => `
    select k, j, t.x, l.y, l.v + coalesce(t.v, 0) as v from (${l}) l left join ${t} t on ${hashed("t.id")} = ${hashed("l.x")}`,
  // These cannot be traced for some of their tables.
  (l, _, t) => `select * from (${l}) l where v >= (select avg(v) from ${t})`,
  (l) => `select * from (${l}) l order by v, k, j limit 6`,
  (l) => `select k, j, x, y, (rank() over (order by v))::int as v from (${l}) l`,
];

/** A link index holds only the values of these expressions, and only the rows that pass these filters. */
const LEAVES = [
  (t) => `select id as k, 0 as j, x, y, v from ${t}`,
  (t) => `select id as k, 0 as j, x, y, v from ${t} where v % 4 <> 1`,
  (t) => `select id as k, 0 as j, x + length(note) - ${MARKER.length} as x, y, v from ${t} where y is distinct from 3`,
  (t) => `select id as k, 0 as j, x, split_part(y || ' ' || note, ' ', 1)::int as y, v from ${t} where (v > 0) is true`,
  (t) => `
    select id as k, 0 as j, (array[v, x])[2] as x, ((jsonb_build_object('y', y, 'note', note))['y'] #>> '{}')::int as y, v from ${t}`,
  (t) => `select id as k, 0 as j, (format('(%s,%s)', x, y)::pair).x, ((array[v, y])[2:])[1] as y, v from ${t}`,
  // The cast fails on the rows that the filter leaves out.
  (t) =>
    `select id as k, 0 as j, (case when v % 3 = 0 then 'page' else x::text end)::int as x, y, v from ${t} where v % 3 <> 0`,
  (t) => `with s as (select *, now() as seen from ${t}) select id as k, 0 as j, x, y, v from s`,
];

const table = fc.constantFrom(...TABLES);

/** A query with up to `depth` shapes inside one another. */
export function query(depth) {
  const plain = fc.tuple(fc.constantFrom(...LEAVES), table).map(([leaf, name]) => leaf(name));
  if (depth === 0) return plain;
  // These weigh more, so that a short run meets partial keys.
  const shape = fc.constantFrom(...SHAPES, ...(depth === 1 ? [...NUMBERED, ...NUMBERED, ...NUMBERED] : []));
  const shaped = fc
    .tuple(shape, query(depth - 1), fc.oneof(plain, query(depth - 1)), table)
    .map(([make, ...parts]) => make(...parts));
  return fc.oneof({ weight: 1, arbitrary: plain }, { weight: 5, arbitrary: shaped });
}

/** As `query`, at times under a surrogate key. */
export function model(depth) {
  const keys = [
    undefined,
    undefined,
    undefined,
    hashed("k", "j"),
    "concat(k, '_', j)",
    "md5(concat_ws('/', k, 'and', j))",
  ];
  return fc
    .tuple(query(depth), fc.constantFrom(...keys))
    .map(([sql, key]) => (key ? `select ${key} as k, 0 as j, k as k0, j as j0, x, y, v from (${sql}) keyed` : sql));
}

/** Makes the planner take the tables for large or for small, which decides whether a fetch is sliced. */
export function seemLarge(isLarge) {
  const tables = "'a', 'b', 'c0', 'c1', 'd'";
  return `update pg_class set relpages = 1, reltuples = ${isLarge ? 20_000 : 10} where relname in (${tables})`;
}

const id = fc.nat(IDS - 1);
const reference = fc.option(id, { freq: 8 });
const values = fc.tuple(reference, reference, fc.nat(9)).map((row) => row.map(String).join(", "));

/** Statements that replace every table's rows. */
export const contents = fc
  .array(fc.array(values, { minLength: IDS - 2, maxLength: IDS - 2 }), { minLength: 4, maxLength: 4 })
  .map((tables) =>
    tables.flatMap((rows, at) => [
      `delete from ${TABLES[at]}`,
      `insert into ${TABLES[at]} values ${rows.map((row, number) => `(${number}, ${row})`).join(", ")}`,
    ]),
  );

const CHANGES = [
  (t, n, _, row) => `insert into ${t} values (${n}, ${row}) on conflict do nothing`,
  (t, n, m) => `update ${t} set x = ${m} where id = ${n}`,
  (t, n, m) => `update ${t} set y = nullif(${m}, 0) where id = ${n}`,
  (t, n) => `update ${t} set v = (v + 3) % 10 where id = ${n}`,
  (t, n, m) => `update ${t} set id = ${m} where id = ${n} and ${m} not in (select id from ${t})`,
  (t, n) => `delete from ${t} where id = ${n}`,
  // An unused column, alone and beside a used one; and a value that comes back, in this batch or a later one.
  (t, n) => `update ${t} set spare = spare + 1, v = case when id = ${n} then 9 - v else v end`,
  (_, n) => TABLES.map((t) => `update ${t} set spare = spare + 1 where id <= ${n}`).join("; "),
  (t, n) => `update ${t} set v = 9 - v where id % 2 = ${n % 2}`,
  // A row together with those that it refers to, or that refer to it: the batches that a single lookup gets wrong.
  (t, n) =>
    `${TABLES.map((other) => `delete from ${other} where id in (select x from ${t} where id = ${n})`).join("; ")};
     delete from ${t} where id = ${n}`,
  (_, n, m) => TABLES.map((t) => `update ${t} set x = ${m}, y = (y + 1) % ${IDS} where ${n} in (id, x)`).join("; "),
];

export const change = fc.tuple(fc.constantFrom(...CHANGES), table, id, id, values).map(([sql, ...all]) => sql(...all));
