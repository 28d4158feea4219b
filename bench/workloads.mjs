// Synthetic tables. Keys are spread over 24 year partitions, so no key range belongs to one of them.
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { inProject } from "./measure.mjs";

const PLAIN = {
  name: "t",
  settings: { table: "public.t", partition_by: ["year"] },
  peer: {
    query: "select * from t",
    key: "id",
    partition: "year",
    follow_table: "t",
    follow_column: "id",
    follow_type: "bigint",
  },
  /** Summed on both sides to check a result. */
  changed: "revision",
  changeOne: (rows, turn) => `update t set revision = revision + 1 where id = ${1 + ((7919 * (turn + 1) * 31) % rows)}`,
};

/** Words of uneven frequency, which compress about as prose does. */
function prose(bytes) {
  let seed = 1;
  const random = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  const letter = () => "aaaeeeooiisrndmutclpvgqbfh"[Math.floor(26 * random())];
  const words = Array.from({ length: 5000 }, () => Array.from({ length: 2 + 8 * random() }, letter).join(""));
  let text = "";
  while (text.length < bytes) text += `${words[Math.floor(words.length ** random()) - 1]} `;
  return Buffer.from(text);
}

export function narrow(rows) {
  return {
    ...PLAIN,
    kind: "narrow",
    rows,
    create: (db) =>
      db.query(`
        create table t as
        select g::bigint as id, 2002 + g % 24 as year, 0 as revision, md5(g::text) as name,
               (g::bigint * 7919 % 1000000 / 100.0)::numeric(12, 2) as amount,
               timestamptz '2020-01-01' + g * interval '1.001 s' as created_at, g % 3 = 0 as active
        from generate_series(1, ${rows}) as g;
        alter table t add primary key (id)`),
  };
}

/** Inserts the rows `first` to `last`, each with 2 to 42 KB of text. */
export function insertWide(db, first, last) {
  return db.query(
    `insert into t
     select g, 2002 + g % 24, 0, md5(g::text),
            convert_from(substring($1::bytea from (1 + g * 104729 % 16000000)::int for (2048 + g * 7919 % 40960)::int), 'UTF8')
     from generate_series($2::bigint, $3::bigint) as g`,
    [prose(16_100_000), first, last],
  );
}

export function wide(rows) {
  return {
    ...PLAIN,
    kind: "wide",
    rows,
    async create(db) {
      await db.query("create table t (id bigint primary key, year int, revision int, title text, body text)");
      await insertWide(db, 1, rows);
    },
  };
}

/** The shipped pipeline over the synthetic acts. A change is a reclassification. */
export function council(scale, { migrate, loadDemo }) {
  const { query_file, checks, freshness, ...settings } = parse(readFileSync(inProject("pg2delta.yaml"), "utf8")).tables
    .atos;
  const query = readFileSync(inProject(query_file), "utf8").replace(/;\s*$/, "");
  return {
    kind: "council",
    name: "atos",
    rows: 311 * scale,
    settings: { ...settings, query },
    peer: {
      query,
      key: "ato_id",
      partition: "ano",
      follow_table: "classificacao",
      follow_column: "ato_id",
      follow_type: "integer",
    },
    changed: "confianca",
    async create(db) {
      await migrate(db);
      await loadDemo(db, { scale });
    },
    changeOne: (rows, turn) => `
      insert into classificacao (ato_id, tipologia_sigla, confianca, revisor_id)
      select id, 'FISC', 0.123, (select min(id) from revisor where tipo = 'HUMANO') from ato order by id offset ${rows - 1 - 7 * turn} limit 1`,
  };
}
