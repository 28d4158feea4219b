// Acts that are in the database: listing and searching them here, and recording their classifications in classify.ts.
import { Pg2DeltaError } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { Directory } from "../councils/directory.js";
import { plainText } from "../html.js";
import type { Act, Nature, Typology } from "../model.js";

export interface ActFilter {
  ids?: number[];
  council?: string;
  year?: number;
  origin?: Act["origem"];
  /** Words that must all occur, or phrases in double quotes, whatever the case and accents. */
  search?: string;
  /** Classified acts too, and republications and errata. */
  all?: boolean;
  limit?: number;
}

export interface ListedAct {
  id: number;
  date: string;
  /** Its acronym, or its name if the acronym is another's too. */
  council: string;
  origin: Act["origem"];
  version: number;
  /** No later version replaces it. */
  current: boolean;
  /** How many acts the gazette's article seems to hold. */
  acts_in_article: number;
  nature: Nature;
  /** The act that this republication or erratum corrects, if it is in. */
  original: number | null;
  reference: string | null;
  summary: string | null;
  url: string | null;
  typology: Typology | null;
  reviewer: string | null;
  note: string | null;
  synthetic: boolean;
  /** The gazette's HTML, or a spreadsheet's text; only for acts asked for by id. */
  content: string | null;
}

/** Both ends included; they are equal for a single id. */
export type IdRange = [first: number, last: number];

/** Spelled out, since the database's locale may know no letter beyond ASCII. */
const ACCENTED: Record<string, string> = { a: "áàâãä", c: "ç", e: "éèêë", i: "íìîï", n: "ñ", o: "óòôõöº", u: "úùûü" };

/** The newest version of each decision that awaits classification, oldest first; or the acts with the given ids. */
export async function listActs(
  connection: Connection,
  filter: ActFilter,
): Promise<{ total: number; acts: ListedAct[] }> {
  const council =
    filter.council === undefined
      ? null
      : (await Directory.load(connection, { synthetic: true })).choose(filter.council);
  const rows = await connection.query<ListedAct & { total: number }>(
    `select count(*) over ()::integer as total, ato.id, data_publicacao::text as date,
       case when (select count(*) from orgao as outro where lower(outro.sigla) = lower(orgao.sigla)) = 1 then orgao.sigla
         else coalesce((select nome from orgao_nome where orgao_id = orgao.id order by fim desc limit 1), '') end as council,
       ato_natureza.natureza as nature, original_id as original,
       origem as origin, versao as version, atual.vigente as current, atos_na_materia as acts_in_article,
       ref_legal as reference, ementa as summary, url,
       classificacao_vigente.tipologia_sigla as typology, revisor.nome as reviewer, classificacao.nota as note,
       ato.sintetico as synthetic, case when $1::integer[] is not null then conteudo end as content
     from ato
     inner join orgao on orgao.id = ato.orgao_id
     inner join ato_natureza on ato_natureza.ato_id = ato.id
     cross join lateral (
       select not exists (select from ato as posterior where id_dou = ato.id_dou and versao > ato.versao) as vigente
     ) as atual
     left join classificacao_vigente on classificacao_vigente.ato_id = ato.id
     left join classificacao on classificacao.id = classificacao_vigente.classificacao_id
     left join revisor on revisor.id = classificacao_vigente.revisor_id
     where coalesce(ato.id = any($1),
         atual.vigente and ($2 or (classificacao_id is null and ato_natureza.natureza in ('ATO', 'SUMULA'))))
       and ($3::integer is null or ato.orgao_id = $3)
       and ($4::integer is null or extract(year from data_publicacao) = $4)
       and ($5::text is null or origem = $5)
       and ($6::text[] is null or concat_ws(' ', ref_legal, ementa, case
         when origem = 'DOU' then regexp_replace(
           regexp_replace(replace(conteudo, '&amp;', '&'), '</(p|td)>|<br[^>]*>|&nbsp;', ' ', 'gi'), '<[^>]*>', '', 'g')
         else conteudo end) ~* all($6))
     order by data_publicacao, ato.id
     limit $7`,
    [
      filter.ids,
      filter.all ?? false,
      council?.id,
      filter.year,
      filter.origin,
      filter.search?.match(/"[^"]*"|[^\s"]+/g)?.map(patternOf),
      filter.ids ? null : filter.limit,
    ],
  );
  const found = new Set(rows.map(({ id }) => id));
  const missing = filter.ids?.filter((id) => !found.has(id)) ?? [];
  if (missing.length > 0) throw noSuchAct(missing.join(", "));
  return { total: rows[0]?.total ?? 0, acts: rows.map(({ total: _, ...act }) => act) };
}

/** The ids of the acts in these ranges. A range may have gaps, but may not be empty. */
export async function idsIn(connection: Connection, ranges: IdRange[]): Promise<number[]> {
  const ids: number[][] = [];
  for (const [first, last] of ranges) {
    const rows = await connection.query<{ id: number }>("select id from ato where id between $1 and $2", [first, last]);
    if (rows.length === 0) throw noSuchAct(first === last ? String(first) : `from ${first} to ${last}`);
    ids.push(rows.map(({ id }) => id));
  }
  return ids.flat();
}

/** What there is to read of an act, as plain text. */
export function readableText({ origin, content, summary }: ListedAct): string {
  if (content === null) return summary ?? "";
  return origin === "DOU" ? plainText(content) : content;
}

/** A Postgres regular expression for a search term. Its punctuation stands for itself. */
function patternOf(term: string): string {
  const plain = term.replaceAll('"', "").trim().normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  return plain.replace(/\s+|[^\s]/gu, (character) => {
    const accented = ACCENTED[character === "º" || character === "°" ? "o" : character];
    if (accented)
      return `[${accented.normalize("NFD")[0]}${accented}${accented.toUpperCase()}${/[º°]/.test(character) ? "°" : ""}]`;
    if (/^\s/.test(character)) return "[\\s\u00a0]+";
    return /[!-/:-@[-`{-~]/.test(character) ? `\\${character}` : character;
  });
}

function noSuchAct(which: string): Pg2DeltaError {
  return new Pg2DeltaError("NOT_FOUND", `there is no act ${which}`, {
    remedy: "`conselhos acts --all` lists the acts with their ids.",
  });
}
