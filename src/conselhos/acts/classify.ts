// Acts that are in the database: listing them, and recording their classifications.
import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { Directory } from "../councils/directory.js";
import { curate, TYPOLOGIES, type Typology } from "../model.js";
import { fold, oneLine } from "../text.js";

export interface ActFilter {
  ids?: number[];
  council?: string;
  year?: number;
  /** Classified acts too. */
  all?: boolean;
  limit?: number;
}

export interface ListedAct {
  id: number;
  date: string;
  council: string;
  version: number;
  /** No later version replaces it. */
  current: boolean;
  reference: string | null;
  summary: string | null;
  url: string | null;
  typology: Typology | null;
  reviewer: string | null;
  synthetic: boolean;
  /** HTML; only for acts asked for by id. */
  content: string | null;
}

interface Classification {
  acts: number[];
  typology: Typology;
  reviewer: string;
  /** For a reviewer's first classification: it is a program, not a person. */
  program?: boolean;
  confidence?: number;
}

/** Reads `def`, `99` or `GEST - gestão`. */
export function parseTypology(text: string): Typology | undefined {
  const codes = TYPOLOGIES.filter((code) => fold(text).split(" ").includes(code.toLowerCase()));
  return codes.length === 1 && fold(text).startsWith(codes[0].toLowerCase()) ? codes[0] : undefined;
}

/** The newest version of each act that awaits classification, oldest first; or the acts with the given ids. */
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
       coalesce(orgao.sigla, (select nome from orgao_nome where orgao_id = orgao.id order by fim desc limit 1), '')
         as council,
       versao as version, atual.vigente as current, ref_legal as reference, ementa as summary, url,
       tipologia_sigla as typology, revisor.nome as reviewer, ato.sintetico as synthetic,
       case when $1::integer[] is not null then conteudo end as content
     from ato
     inner join orgao on orgao.id = ato.orgao_id
     cross join lateral (
       select not exists (select from ato as posterior where id_dou = ato.id_dou and versao > ato.versao) as vigente
     ) as atual
     left join classificacao_vigente on classificacao_vigente.ato_id = ato.id
     left join revisor on revisor.id = classificacao_vigente.revisor_id
     where coalesce(ato.id = any($1), atual.vigente and ($2 or tipologia_sigla is null))
       and ($3::integer is null or ato.orgao_id = $3)
       and ($4::integer is null or extract(year from data_publicacao) = $4)
     order by data_publicacao, ato.id
     limit $5`,
    [filter.ids, filter.all ?? false, council?.id, filter.year, filter.ids ? null : filter.limit],
  );
  const missing = filter.ids?.filter((id) => !rows.some((row) => row.id === id)) ?? [];
  if (missing.length > 0) {
    throw new Pg2DeltaError("NOT_FOUND", `there is no act ${missing.join(", ")}`, {
      remedy: "`conselhos acts --all` lists the acts with their ids.",
    });
  }
  return { total: rows[0]?.total ?? 0, acts: rows.map(({ total: _, ...act }) => act) };
}

/** Records a classification of each act, of all or of none, and returns them as they now stand. */
export function classify(connection: Connection, given: Classification): Promise<ListedAct[]> {
  return curate(connection, async () => {
    await listActs(connection, { ids: given.acts });
    await connection.query(
      `insert into classificacao (ato_id, tipologia_sigla, revisor_id, confianca)
       select unnest($1::integer[]), $2, $3, $4`,
      [[...new Set(given.acts)], given.typology, await reviewerId(connection, given), given.confidence],
    );
    const { acts } = await listActs(connection, { ids: given.acts });
    return acts.map((act) => ({ ...act, content: null }));
  });
}

/** Finds the reviewer whatever the case and accents, or registers a new one. Call it within `curate`. */
export async function reviewerId(
  connection: Connection,
  { reviewer, program }: Pick<Classification, "reviewer" | "program">,
): Promise<number> {
  if (!fold(reviewer))
    throw new Pg2DeltaError("USAGE", "the reviewer has no name", { remedy: "Pass --reviewer NAME." });
  const all = await connection.query<{ id: number; nome: string; tipo: string }>("select id, nome, tipo from revisor");
  const known = all.find(({ nome }) => fold(nome) === fold(reviewer));
  if (program && known?.tipo === "HUMANO") {
    throw new Pg2DeltaError("USAGE", `"${known.nome}" is registered as a person`, {
      remedy: "Leave out --program, or give the program a name of its own.",
    });
  }
  const register = "insert into revisor (nome, tipo) values ($1, $2) returning id";
  const values = [oneLine(reviewer), program ? "PIPELINE" : "HUMANO"];
  return (known ?? (await connection.one<{ id: number }>(register, values))).id;
}
