// Queries with derived rules, beside a plain table and REFRESH MATERIALIZED VIEW; and the fetch of many composite keys.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { folderBytes, timedCommand, typical } from "./measure.mjs";

const REPEATS = 7;
/** For each customer, and for each product. */
const FACTS_EACH = 100;

const TABLES = {
  plain: { table: "fact" },
  star: {
    key: "id",
    query: `
      select f.id, f.amount, c.name as customer, r.name as region, p.name as product, s.name as shop
      from fact f
      join customer c on c.id = f.customer_id
      join region r on r.id = c.region_id
      join product p on p.id = f.product_id
      join shop s on s.id = f.shop_id`,
  },
  totals: {
    key: "id",
    query: `
      select c.id, c.name, t.facts, t.amount
      from customer c
      left join (select customer_id, count(*) as facts, sum(amount)::numeric(16, 2) as amount from fact group by 1) t
        on t.customer_id = c.id`,
  },
};

function schema(facts) {
  const dimension = (name, rows, more = "") => `
    create table ${name} as select g as id, md5(g::text) as name ${more} from generate_series(0, ${rows - 1}) as g;
    alter table ${name} add primary key (id);`;
  const many = facts / FACTS_EACH;
  return `
    ${dimension("region", 20)} ${dimension("shop", 200)} ${dimension("product", many)}
    ${dimension("customer", many, ", g % 20 as region_id")}
    create table fact as
    select g as id, g % ${many} as customer_id, (g::bigint * 7919 % ${many})::int as product_id, g % 200 as shop_id,
           (g % 100000 / 100.0)::numeric(12, 2) as amount
    from generate_series(1, ${facts}) as g;
    alter table fact add primary key (id);
    create index on fact (customer_id); create index on fact (product_id); create index on fact (shop_id);
    create index on customer (region_id)`;
}

/** A pipeline of one table, with a slot and a lake of its own. */
function pipelineOf(folder, url, name, table) {
  const cwd = join(folder, name);
  mkdirSync(cwd, { recursive: true });
  const config = { source: { url, slot: `queries_${name}` }, lake: "lake", tables: { [name]: table } };
  writeFileSync(join(cwd, "pg2delta.yaml"), JSON.stringify(config));
  const run = (...args) => timedCommand("pg2delta", args, { cwd });
  return {
    lake: join(cwd, "lake"),
    async sync(expected) {
      const { report, ...figures } = await run("sync");
      const [{ strategy, reason, fetched }] = report.tables;
      if (expected && strategy !== expected) throw new Error(`${name} took the strategy ${strategy}: ${reason}`);
      return { ...figures, fetched };
    },
    async finish() {
      if ((await run("verify")).report.tables[0].status !== "equal") throw new Error(`${name} is behind its source`);
      await run("drop", "--yes");
      rmSync(cwd, { recursive: true });
    },
  };
}

async function measureQueries(db, url, folder, facts) {
  await db.query(schema(facts));
  await db.query("vacuum (freeze, analyze)");
  const customer = (turn) => (turn * 37) % (facts / FACTS_EACH);
  const oneFact = (turn) => `update fact set amount = amount + 1 where id = ${1 + ((turn * 245_489) % facts)}`;
  const oneCustomer = (turn) => `update customer set name = name || '+' where id = ${customer(turn)}`;
  const changes = {
    plain: {
      oneFact,
      oneDimension: (turn) => `update fact set amount = amount + 1 where customer_id = ${customer(turn)}`,
    },
    star: { oneFact, oneDimension: oneCustomer },
    totals: {
      oneFact,
      oneDimension: oneCustomer,
      movedFact: (turn) => `update fact set customer_id = ${customer(turn + 1)} where id = ${facts - turn}`,
    },
  };
  const result = { facts };
  for (const [name, table] of Object.entries(TABLES)) {
    const pipeline = pipelineOf(folder, url, name, table);
    const figures = { firstLoad: await pipeline.sync("initial") };
    figures.stateBytes = folderBytes(join(pipeline.lake, "_pg2delta"));
    for (const [kind, change] of Object.entries({ ...changes[name], idle: () => "select" })) {
      const runs = [];
      for (let turn = 0; turn < REPEATS; turn++) {
        await db.query(change(turn));
        runs.push(await pipeline.sync("incremental"));
      }
      figures[kind] = typical(runs);
    }
    await pipeline.finish();
    if (table.query) figures.refresh = await refresh(db, table.query);
    result[name] = figures;
  }
  return result;
}

async function refresh(db, query) {
  await db.query(`create materialized view refreshed as ${query}`);
  const runs = [];
  for (let turn = 0; turn < 3; turn++) {
    const start = performance.now();
    await db.query("refresh materialized view refreshed");
    runs.push({ seconds: (performance.now() - start) / 1000 });
  }
  await db.query("drop materialized view refreshed");
  return typical(runs);
}

/** A quarter of the rows change, in 100 source partitions, under a key of an id and a time. */
async function measureKeys(db, url, folder, rows, type) {
  const day = (offset) => `date '2020-01-01' + ${offset}`;
  const partitions = Array.from(
    { length: 100 },
    (_, at) =>
      `create table event_${at} partition of event for values from (${day(10 * at)}) to (${day(10 * at + 10)})`,
  );
  await db.query(`
    create table event (id int, at ${type}, revision int, primary key (id, at)) partition by range (at);
    ${partitions.join(";")};
    insert into event select g, ${day("g % 1000")} + g * interval '1 ms', 0 from generate_series(1, ${rows}) as g;
    analyze event`);
  const pipeline = pipelineOf(folder, url, "event", { table: "event" });
  const firstLoad = await pipeline.sync("initial");
  const runs = [];
  for (let turn = 0; turn < 3; turn++) {
    await db.query(`update event set revision = revision + 1 where id / 1000 % 4 = ${turn}`);
    runs.push(await pipeline.sync("incremental"));
  }
  await pipeline.finish();
  return { rows, type, firstLoad, changed: typical(runs) };
}

export async function benchQueries({ server, sources, folder, large, wanted }) {
  const inDatabase = (work) =>
    sources.withConnection(`${server}/postgres`, {}, async (admin) => {
      await admin.query("create database queries");
      const url = `${server}/queries`;
      const result = await sources.withConnection(url, {}, (db) => work(db, url, join(folder, "queries")));
      await admin.query("drop database queries with (force)");
      return result;
    });
  const results = { derived: [], keys: [] };
  for (const facts of [1e4, 1e6, ...(large ? [1e7] : [])])
    if (wanted(`queries-${facts}`)) results.derived.push(await inDatabase((...all) => measureQueries(...all, facts)));
  for (const rows of [2e4, 2e5]) {
    for (const type of wanted(`queries-keys-${rows}`) ? ["date", "timestamptz"] : [])
      results.keys.push(await inDatabase((...all) => measureKeys(...all, rows, type)));
  }
  return results;
}

export function queryGoals({ derived = [], keys = [] } = {}) {
  const at = (facts) => derived.find((it) => it.facts === facts);
  const seconds = (facts, table, kind) => at(facts)?.[table][kind].seconds;
  const cases = [
    ["Star, 1 changed fact", "star", "oneFact", "oneFact"],
    ["Star, 1 changed dimension row of 100 facts", "star", "oneDimension", "oneDimension"],
    ["Aggregate, 1 changed fact", "totals", "oneFact", "oneFact"],
    ["Aggregate, 1 fact moved to another group", "totals", "movedFact", "oneFact"],
    ["Aggregate, 1 changed dimension row", "totals", "oneDimension", "oneFact"],
  ];
  return [
    ...cases.flatMap(([label, table, kind, plainKind]) => [
      [`${label}: time over a plain table's`, seconds(1e6, table, kind) / seconds(1e6, "plain", plainKind), "<=", 2],
      [`${label}: time at 10M facts over 1M`, seconds(1e7, table, kind) / seconds(1e6, table, kind), "<=", 1.5],
    ]),
    [
      "Star, nothing pending: time over a plain table's",
      seconds(1e6, "star", "idle") / seconds(1e6, "plain", "idle"),
      "<=",
      1.1,
    ],
    ...keys.map(({ rows, type, firstLoad, changed }) => [
      `A quarter of ${rows} rows changed, ${type} in the key, 100 partitions: time over the first load`,
      changed.seconds / firstLoad.seconds,
      "<=",
      5,
    ]),
  ];
}
