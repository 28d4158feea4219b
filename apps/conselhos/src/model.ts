// The council application: keeps the acts of Brazil's national councils in Postgres, where a researcher curates them.
// It is a user of the engine; apps/conselhos/README.md is its guide, and sql/ its schema. This file is what all its parts share.
import type { Connection } from "pg2delta/kit";

export const TYPOLOGIES = ["DEF", "FISC", "GEST", "AUTO", "IP", "99"] as const;

export type Typology = (typeof TYPOLOGIES)[number];

/** `natureza`: what an article is. Only the first two are decisions. */
export type Nature = "ATO" | "SUMULA" | "REPUBLICACAO" | "RETIFICACAO";

export function isDecision(nature: Nature = "ATO"): boolean {
  return nature === "ATO" || nature === "SUMULA";
}

/** A new row of `ato`; dates are YYYY-MM-DD. */
export interface Act {
  origem: "DOU" | "PLANILHA";
  id_dou?: string;
  id_planilha?: string;
  versao?: number;
  orgao_id: number;
  data_publicacao: string;
  tipo_ato?: string;
  ref_legal?: string;
  ementa?: string;
  conteudo?: string;
  categoria?: string;
  edicao?: string;
  url?: string;
  arquivo?: string;
  hash_origem?: string;
  sintetico?: boolean;
}

const COLUMNS = [
  "origem",
  "id_dou",
  "id_planilha",
  "versao",
  "orgao_id",
  "data_publicacao",
  "tipo_ato",
  "ref_legal",
  "ementa",
  "conteudo",
  "categoria",
  "edicao",
  "url",
  "arquivo",
  "hash_origem",
  "sintetico",
] as const;

/** Inserts up to a few thousand acts in one statement, and returns their ids in the same order. */
export async function insertActs(connection: Connection, acts: Act[]): Promise<number[]> {
  if (acts.length === 0) return [];
  const tuples = acts.map((_, row) => `(${COLUMNS.map((_, column) => `$${row * COLUMNS.length + column + 1}`)})`);
  const values = acts.flatMap((act) => {
    const row = { versao: 1, sintetico: false, ...act };
    return COLUMNS.map((column) => (row[column] === "" ? null : row[column]));
  });
  const rows = await connection.query<{ id: number }>(
    `insert into ato (${COLUMNS}) values ${tuples} returning id`,
    values,
  );
  return rows.map(({ id }) => id);
}

/** A transaction that runs alone among those that add acts, bodies or aliases; a second one waits its turn. */
export function curate<T>(connection: Connection, work: () => Promise<T>): Promise<T> {
  return connection.transaction(async () => {
    await connection.query(`
      set local lock_timeout = '30min';
      select pg_advisory_xact_lock(hashtext('conselhos.curate'));
      set local lock_timeout = '30s'`);
    return work();
  });
}
