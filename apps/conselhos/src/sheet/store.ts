// Writing one row of a spreadsheet to the database, without losing a better value that is already there.
import type { Connection } from "pg2delta/kit";
import { reviewerId } from "../acts/reviewers.js";
import type { Council } from "../councils/directory.js";
import { insertActs } from "../model.js";
import { clip, oneLine, sha256 } from "../text.js";
import { type Field, headerKey } from "./columns.js";
import type { SheetRecord } from "./records.js";

/** The reviewer to whom the spreadsheet's classifications are credited. */
const SHEET_REVIEWER = "Planilha histórica";

const VALUES = ["date", "reference", "summary", "content", "typology"] as const;

export interface Placed extends Omit<SheetRecord, "council"> {
  sheet: string;
  council: Council;
  /** The name by which its council was found, so that resolving that name anew moves the act. */
  foundBy: string;
  hash: string;
}

export interface StoreOptions {
  file: string;
  /** The fields that the user named with --column. */
  mapped: Field[];
  overwrite?: boolean;
}

interface Outcome {
  row: "new" | "updated" | "unchanged";
  classified: boolean;
  /** Each value that replaced another, and each that was not allowed to. */
  notes: string[];
}

/** `ato_planilha.campos`, a stored format. */
type Sources = Partial<Record<Field, { coluna: string; hash: string }>>;

interface Stored extends Record<(typeof VALUES)[number], string | null> {
  id: number;
  hash: string | null;
  sources: Sources | null;
  /** Someone or something other than the spreadsheet has classified it. */
  reviewed: boolean;
}

export async function storeRecord(connection: Connection, record: Placed, options: StoreOptions): Promise<Outcome> {
  const [stored] = await connection.query<Stored>(
    `select ato.id, hash_origem as hash, data_publicacao::text as date, ref_legal as reference, ementa as summary,
       conteudo as content, (select campos from ato_planilha where ato_id = ato.id) as sources,
       (array_agg(tipologia_sigla order by classificacao.id desc) filter (where revisor.nome = $3))[1] as typology,
       coalesce(bool_or(revisor.nome <> $3), false) as reviewed
     from ato
     left join classificacao on classificacao.ato_id = ato.id
     left join revisor on revisor.id = classificacao.revisor_id
     where orgao_id = $1 and id_planilha = $2
     group by ato.id`,
    [record.council.id, record.id, SHEET_REVIEWER],
  );
  const id = stored?.id ?? (await insert(connection, record, options.file));
  const { accepted, sources, notes } = compare(record, stored, options);
  const { typology, date, reference, summary, content } = accepted;

  if (stored && (date || reference || summary || content)) {
    await connection.query(
      `update ato set data_publicacao = coalesce($2, data_publicacao), ref_legal = coalesce($3, ref_legal),
         ementa = coalesce($4, ementa), conteudo = coalesce($5, conteudo)
       where id = $1`,
      [id, date, reference, summary, content],
    );
  }
  if (typology) {
    const reviewer = await reviewerId(connection, { reviewer: SHEET_REVIEWER });
    const statement = "insert into classificacao (ato_id, tipologia_sigla, revisor_id) values ($1, $2, $3)";
    await connection.query(statement, [id, typology, reviewer]);
  }
  await connection.query(
    `insert into ato_planilha (ato_id, campos) values ($1, $2)
     on conflict (ato_id) do update set campos = excluded.campos where ato_planilha.campos <> excluded.campos`,
    [id, JSON.stringify(sources)],
  );
  const row = !stored ? "new" : Object.keys(accepted).length > 0 ? "updated" : "unchanged";
  return { row, classified: typology !== undefined, notes };
}

/**
 * A value fills an empty field. It replaces another only as a correction: it comes from the same column as that one,
 * or from one that the user names now, and nobody has edited the act since. An empty cell erases nothing.
 */
function compare(
  record: Placed,
  stored: Stored | undefined,
  { mapped, overwrite }: StoreOptions,
): { accepted: Partial<Record<Field, string>>; sources: Sources; notes: string[] } {
  const accepted: Partial<Record<Field, string>> = {};
  const sources: Sources = { id: { coluna: record.headers.id ?? "", hash: "" }, ...stored?.sources };
  const notes: string[] = [];
  for (const field of VALUES) {
    const [value, current, last] = [record[field], stored?.[field], sources[field]];
    if (!value) continue;
    const source = { coluna: record.headers[field] ?? "", hash: sha256(value) };
    if (value === current) {
      if (last?.hash !== source.hash) sources[field] = source;
      continue;
    }
    if (field === "typology" && stored?.reviewed) {
      notes.push(
        `act ${stored.id} has been classified since, so ${value} was not recorded; use \`conselhos classify\``,
      );
      continue;
    }
    if (current && !overwrite) {
      // The spreadsheet says what it said before, so the difference is an edit made in the database.
      if (last ? last.hash === source.hash : field !== "typology" && stored?.hash === record.hash) continue;
      const reason = whyKept(current, last, source.coluna, mapped.includes(field));
      if (reason) {
        notes.push(`the ${field} in ${source.coluna} was not taken, as ${reason}; --overwrite replaces it`);
        continue;
      }
    }
    if (current) notes.push(`the ${field} of act ${stored?.id} was ${quote(current)}, and is now ${quote(value)}`);
    accepted[field] = value;
    sources[field] = source;
  }
  return { accepted, sources, notes };
}

function whyKept(current: string, last: Sources[Field], column: string, named: boolean): string | undefined {
  if (!last) return "the act has another, of unrecorded origin";
  if (last.hash !== sha256(current)) return "the act's was edited in the database";
  return named || headerKey(last.coluna) === headerKey(column) ? undefined : `the act has one from ${last.coluna}`;
}

function quote(value: string): string {
  return `"${clip(oneLine(value), 60)}"`;
}

async function insert(connection: Connection, record: Placed, file: string): Promise<number> {
  const [id] = await insertActs(connection, [
    {
      origem: "PLANILHA",
      id_planilha: record.id,
      orgao_id: record.council.id,
      data_publicacao: record.date,
      ref_legal: record.reference,
      ementa: record.summary,
      conteudo: record.content,
      categoria: record.foundBy,
      arquivo: file,
      hash_origem: record.hash,
    },
  ]);
  return id;
}
