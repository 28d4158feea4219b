// What a change costs the server, for a dbt-shaped mart and for event tables, each at two sizes.
import { median } from "./measure.mjs";
import { benchShapes, round } from "./shapes.mjs";

const MB = 2 ** 20;
const REPEATS = 5;

/** One sync. `serverMs` is the time of all its statements, with decoding and the catalog; a session reports it as it ends. */
async function serverCost({ sql, command }) {
  const activeMs = async () => {
    const others = "datname = current_database() and pid <> pg_backend_pid()";
    while ((await sql(`select pg_sleep(0.02) from pg_stat_activity where ${others}`)).length > 0);
    await sql("select pg_stat_force_next_flush()");
    return (await sql("select active_time from pg_stat_database where datname = current_database()"))[0].active_time;
  };
  const before = await activeMs();
  const { report, seconds, peakBytes } = await command("sync");
  const [{ source_rows, source_ms, reason }] = report.tables;
  if (reason) throw new Error(`the sync reconciled: ${reason}`);
  return {
    serverRows: source_rows,
    sourceMs: source_ms,
    serverMs: (await activeMs()) - before,
    seconds,
    MB: peakBytes / MB,
  };
}

/** The median of each figure, over a sync after each change. */
async function costOf(context, changes) {
  const runs = [];
  for (const change of changes) {
    await context.sql(change);
    runs.push(await serverCost(context));
  }
  return Object.fromEntries(Object.keys(runs[0]).map((name) => [name, round(median(runs.map((run) => run[name])))]));
}

const repeated = (change) => Array.from({ length: REPEATS }, (_, turn) => change(turn));

async function load({ sql, configure, command }, schema, settings) {
  await sql(schema);
  await sql("vacuum (freeze, analyze)");
  configure(settings);
  return (await command("sync")).report.tables[0].source_rows;
}

const staging = (table, columns) => `(with source as (select * from ${table}) select ${columns} from source)`;

/** Staging models, a CTE that is read twice, a group beyond a join, a window and a surrogate key. */
const MART = `
  with purchases as ${staging("purchase", "id as purchase_id, buyer_id, at")},
  lines as ${staging("line", "purchase_id, cents")},
  buyers as ${staging("buyer", "id as buyer_id, name")},
  totals as (select purchase_id, count(*) as lines, sum(cents) as cents from lines group by 1),
  firsts as (select buyer_id, min(at) as first_at from purchases group by 1)
  select md5(coalesce(purchase_id::text, '_null_')) as purchase_key, purchase_id, name, first_at, lines, cents,
         row_number() over (partition by buyer_id order by at, purchase_id) as nth
  from purchases left join totals using (purchase_id) join firsts using (buyer_id) join buyers using (buyer_id)`;

/** `rows` is of the three tables together. */
async function mart(context, rows) {
  const [buyers, purchases, lines] = [0.03, 0.3, 0.67].map((share) => Math.round(share * rows));
  const wholeRows = await load(
    context,
    `create table buyer (id int primary key, name text); insert into buyer select g, md5(g::text) from generate_series(1, ${buyers}) as g;
     create table purchase (id int primary key, buyer_id int, at timestamptz); create index on purchase (buyer_id);
     insert into purchase select g, 1 + g % ${buyers}, timestamptz '2020-01-01Z' + g * interval '1 min' from generate_series(1, ${purchases}) as g;
     create table line (id int primary key, purchase_id int, cents int); create index on line (purchase_id);
     insert into line select g, 1 + g % ${purchases}, g % 5000 from generate_series(1, ${lines}) as g`,
    { table: undefined, query: MART, key: "purchase_key" },
  );
  const cost = await costOf(
    context,
    repeated((turn) => `update line set cents = cents + 1 where id = ${1 + ((turn * 24_551) % lines)}`),
  );
  await context.sql(`create materialized view refreshed as ${MART}`);
  const refreshes = [];
  for (let turn = 0; turn < 3; turn++) {
    const began = performance.now();
    await context.sql("refresh materialized view refreshed");
    refreshes.push(performance.now() - began);
  }
  return { rows, wholeRows, ...cost, refreshMs: round(median(refreshes)) };
}

/** 100 inserts into a table with no key. */
async function appends(context, rows) {
  const insert = (count) => `insert into t select now(), md5(g::text) from generate_series(1, ${count}) as g`;
  await load(context, `create table t (at timestamptz, message text); ${insert(rows)}`);
  return {
    rows,
    ...(await costOf(
      context,
      repeated(() => insert(100)),
    )),
  };
}

const partitions = (first, count, size) => `
  do $$ begin for n in ${first}..${first + count - 1} loop
    execute format('create table t%s partition of t for values from (%s) to (%s)', n, n * ${size}, (n + 1) * ${size});
  end loop; end $$;
  insert into t select g, md5(g::text) from generate_series(${first * size}, ${(first + count) * size - 1}) as g`;
const PARTITIONED = "create table t (id int primary key, message text) partition by range (id)";

/** Each partition has 10,000 rows. */
async function droppedPartition(context, rows) {
  await load(context, `${PARTITIONED}; ${partitions(0, rows / 1e4, 1e4)}`);
  return {
    rows,
    ...(await costOf(
      context,
      repeated((turn) => `drop table t${turn}`),
    )),
  };
}

/** Each has ten rows. */
async function newPartitions(context, count) {
  await load(context, `${PARTITIONED}; ${partitions(0, 1, 10)}`);
  return { partitions: count, ...(await costOf(context, [partitions(1, count, 10)])) };
}

/** The oldest rows are a tenth of a second apart, and leave as the benchmark runs. */
async function movingFilter(context, rows) {
  await load(
    context,
    `create table t (id int primary key, at timestamptz); create index on t (at);
     insert into t select g, now() - interval '30 days' + g * interval '100 ms' from generate_series(1, ${rows}) as g`,
    { where: "at > now() - interval '30 days'" },
  );
  const cost = await costOf(
    context,
    repeated(() => "select pg_sleep(1)"),
  );
  // The last check compares the lake with a source that stands still.
  await context.sql("delete from t where at < now() - interval '30 days' + interval '10 min'");
  await context.command("sync");
  return { rows, ...cost };
}

/** A tenth of the rows change. */
async function manyKeys(context, rows) {
  await load(
    context,
    `create table t as select g as id, 0 as revision, md5(g::text) as message from generate_series(1, ${rows}) as g;
     alter table t add primary key (id)`,
  );
  return { rows, ...(await costOf(context, ["update t set revision = 1 where id % 10 = 0"])) };
}

const SHAPES = [
  [mart, [1e5, 1e6]],
  [appends, [1e5, 1e6]],
  [droppedPartition, [1e5, 1e6]],
  [newPartitions, [90, 900]],
  [movingFilter, [1e5, 1e6]],
  [manyKeys, [6e5, 6e6]],
];

export const benchChanges = (options) => benchShapes("changes", SHAPES, options);

/** For `judge`. */
export function changeGoals({ mart, appends, droppedPartition, newPartitions, movingFilter, manyKeys } = {}) {
  const growth = (sizes, figure) => sizes?.[1][figure] / sizes?.[0][figure];
  return [
    ["Mart, 1 changed row: server rows at 1M over 100,000", growth(mart, "serverRows"), "<=", 1.2],
    ["Mart, 1 changed row: server time at 1M over 100,000", growth(mart, "serverMs"), "<=", 1.5],
    [
      "Mart, 1 changed row of 1M: times less server time than REFRESH",
      mart?.[1].refreshMs / mart?.[1].serverMs,
      ">=",
      20,
    ],
    ["100 inserts with no key, into 1M: server rows", appends?.[1].serverRows, "<=", 100],
    ["A dropped partition, of 100: server rows", droppedPartition?.[1].serverRows, "<=", 100],
    ["New partitions: server time of 900 over 90", growth(newPartitions, "serverMs"), "<=", 12],
    ["A moving filter over 1M rows: server rows", movingFilter?.[1].serverRows, "<=", 100],
    // The index still has each row's old version too.
    ["600,000 changed keys of 6M: server rows", manyKeys?.[1].serverRows, "<=", 1_300_000],
    ["600,000 changed keys of 6M: MB", manyKeys?.[1].MB, "<=", 400],
  ];
}
