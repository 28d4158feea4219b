// What a report is made of: a version of each of the lake's three tables.
import { type Config, DeltaTable } from "pg2delta";
import { type Connection, SECOND } from "pg2delta/kit";
import type { Act, Nature } from "../model.js";
import type { Edition } from "./coverage.js";
import { openActs, openIfPresent } from "./lake.js";

/** A row of `atos`. An older version, or a query of the researcher's own, may lack the optional columns. */
export interface LakeAct {
  ato_id: number;
  vigente: boolean;
  origem: Act["origem"];
  orgao_id: number;
  orgao_sigla: string | null;
  orgao_nome: string | null;
  data_publicacao: string;
  tipologia_sigla: string | null;
  sintetico: boolean;
  id_dou?: string | null;
  id_planilha?: string | null;
  tipo_ato?: string | null;
  revisor_tipo?: string | null;
  revisor_id?: number | null;
  ref_legal?: string | null;
  ementa?: string | null;
  url?: string | null;
  atos_na_materia?: number;
  natureza?: Nature;
  original_id?: number | null;
  /** A JSON object. */
  variaveis?: string | null;
}

/** A row of `conselhos`. */
export interface LakeCouncil extends Pick<LakeAct, "orgao_id" | "orgao_sigla" | "orgao_nome" | "variaveis"> {
  codigo_siorg?: number | null;
  a_revisar?: number;
}

interface Source<Row> {
  /** Absent if the lake has no such table, or had none at the time. */
  table?: DeltaTable;
  rows: Row[];
}

export interface Sources {
  atos: Required<Source<LakeAct>>;
  edicoes: Source<Edition>;
  conselhos: Source<LakeCouncil>;
}

export interface Versions {
  lakeVersion?: number;
  coverageVersion?: number | "none";
  councilsVersion?: number | "none";
}

const COLUMNS: Record<keyof Sources, string[]> = {
  atos: `ato_id vigente origem orgao_id orgao_sigla orgao_nome data_publicacao tipologia_sigla sintetico id_dou id_planilha
    tipo_ato revisor_tipo revisor_id ref_legal ementa url atos_na_materia natureza original_id variaveis`.split(/\s+/),
  edicoes: ["arquivo", "data_publicacao", "ordinaria", "numero", "gravada_em"],
  conselhos: ["orgao_id", "orgao_sigla", "orgao_nome", "codigo_siorg", "a_revisar", "variaveis"],
};

/** By default the latest versions; given only that of the acts, the others as its sync left them. */
export async function readSources(config: Config, versions: Versions = {}): Promise<Sources> {
  const acts = await openActs(config, versions.lakeVersion);
  // Before the table `conselhos`, a report cited only these two.
  const isOldCitation = versions.lakeVersion !== undefined && versions.coverageVersion !== undefined;
  const other = async <Row>(name: keyof Sources, given?: number | "none"): Promise<Source<Row>> => {
    const version = given ?? (versions.lakeVersion === undefined ? undefined : await versionBeside(config, name, acts));
    if (version === "none") return { rows: [] };
    const table = await (version === undefined
      ? openIfPresent(config, name)
      : DeltaTable.open(`${config.lake}/${name}`, { s3: config.s3, version }));
    return { table, rows: await rowsOf(name, table) };
  };
  return {
    atos: { table: acts, rows: await rowsOf("atos", acts) },
    edicoes: await other("edicoes", versions.coverageVersion),
    conselhos: await other("conselhos", versions.councilsVersion ?? (isOldCitation ? "none" : undefined)),
  };
}

/** Whether the database would now give other rows, in the columns that a report reads. */
export async function isBehind(connection: Connection, config: Config, sources: Sources): Promise<boolean> {
  for (const { name, query, table } of config.tables.filter(({ name }) => Object.hasOwn(COLUMNS, name))) {
    const from = `(${query?.replace(/;\s*$/, "") ?? `table ${table}`}\n) as q`;
    const [sample = {}] = await connection.query(`select * from ${from} limit 1`);
    // A timestamp is the one type whose text differs between the two.
    const columns = COLUMNS[name as keyof Sources].filter((column) => column in sample && column !== "gravada_em");
    const current = await connection.query(`select ${columns.map((column) => `${column}::text`)} from ${from}`);
    const lineOf = (row: object): string =>
      JSON.stringify(columns.map((column) => Reflect.get(row, column)?.toString() ?? null));
    const inLake = new Set(sources[name as keyof Sources].rows.map(lineOf));
    if (current.length !== inLake.size || current.some((row) => !inLake.has(lineOf(row)))) return true;
  }
  return false;
}

export function variablesOf({ variaveis }: Pick<LakeAct, "variaveis">): Map<string, string> {
  return new Map(Object.entries(JSON.parse(variaveis ?? "{}")));
}

async function rowsOf<Row>(name: keyof Sources, table?: DeltaTable): Promise<Row[]> {
  const columns = COLUMNS[name].filter((column) => table?.schema.fields.some((field) => field.name === column));
  const rows: Row[] = [];
  for await (const row of table?.rows({ columns }) ?? []) rows.push(row as Row);
  return rows;
}

async function versionBeside(config: Config, name: keyof Sources, acts: DeltaTable): Promise<number | "none"> {
  const [{ timestamp }] = await acts.history({ limit: 1 });
  const commits = (await (await openIfPresent(config, name))?.history()) ?? [];
  const before = commits.find((commit) => commit.timestamp <= timestamp)?.version ?? "none";
  const next = commits.findLast((commit) => commit.timestamp > timestamp);
  // A sync commits its tables in any order. The next commit is its own if it came at once, and has nothing newer.
  if (!next || Date.parse(next.timestamp) - Date.parse(timestamp) > 30 * SECOND) return before;
  const rows = await rowsOf<Partial<Edition>>(name, await openIfPresent(config, name, next.version));
  return rows.some(({ gravada_em = timestamp }) => Date.parse(gravada_em) > Date.parse(timestamp))
    ? before
    : next.version;
}
