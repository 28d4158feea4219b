// The report: which councils are active, and what they decide. It reads only the lake, so it needs no database, and
// the same versions, day and filters always give the same figures.
import type { Logger } from "pg2delta";
import { addMonths, DAY, type Month, monthRange } from "pg2delta/kit";
import { type Act, isDecision, TYPOLOGIES } from "../model.js";
import { append, memoize } from "../text.js";
import { councilIds } from "./choose.js";
import { coverageOf, FIRST_MONTH, type MonthCoverage } from "./coverage.js";
import { type LakeAct, type LakeCouncil, type Sources, variablesOf } from "./sources.js";

export const SILENT_AFTER_MONTHS = 6;

export interface ReportOptions {
  /** The day that silence is counted up to, YYYY-MM-DD. */
  asOf: string;
  /** The database is known to be ahead of the lake. */
  behind?: boolean;
  councils?: string[];
  exclude?: string[];
  years?: [first: number, last: number];
  origin?: Act["origem"];
  silentAfter?: number;
  logger?: Logger;
}

export interface Counts {
  acts: number;
  unclassified: number;
  /** Only the typologies that occur. */
  typologies: Record<string, number>;
}

export interface CouncilReport extends Counts {
  id: number;
  acronym: string | null;
  siorg: number | null;
  /** Its name on the day of its last act, or else its latest. */
  name: string | null;
  /** Its acronym if no other known council has it, else its name. */
  label: string;
  attributes: Record<string, string>;
  /** How many of its acts are súmulas. */
  summaries: number;
  /** Articles that may be its acts, and wait in `conselhos review`. */
  awaiting_review: number;
  /** This and what follows it consider acts of any origin, up to the end of the period. Null if it has none. */
  last_act: string | null;
  last_act_reference: string | null;
  last_act_summary: string | null;
  days_since_last_act: number | null;
  /** The closed months since its last act, or else those of the report, by how much of each was ingested. */
  months_since: Record<MonthCoverage["status"], number>;
  /** `unknown`: no recent act is known, but a recent month was not read whole, or an article awaits review. */
  status: "active" | "silent" | "unknown";
  years: ({ year: number } & Counts)[];
  /** Only the months that have acts. */
  months: Record<Month, number>;
}

/** The acts by the values of one of the researcher's variables, the most frequent first. */
interface VariableReport {
  name: string;
  of: "act" | "council";
  values: ({ value: string | null } & Counts)[];
}

export interface Report {
  /** The lake table's version. */
  version: number;
  coverage_version: number | null;
  councils_version: number | null;
  behind: boolean;
  as_of: string;
  filters: { councils: number[]; exclude: number[]; years: [number, number] | null; origin: Act["origem"] | null };
  /** The names of the councils in `filters.exclude`. */
  excluded: string[];
  silent_after: number;
  /** It prints these figures again. */
  command: string;
  acts: number;
  /** How many of them are the demo's. */
  synthetic: number;
  /** How many of them are articles that hold several acts. */
  several_acts: number;
  /** How many of them are súmulas. */
  summaries: number;
  /** Republications and errata, which are not among them. */
  corrections: number;
  totals: Counts;
  /** The standard typologies, and any of the researcher's own. */
  typologies: string[];
  councils: CouncilReport[];
  variables: VariableReport[];
  months: MonthCoverage[];
  /** The recent months that must be read whole before any council can be called silent. */
  to_download: MonthCoverage[];
}

export interface Study {
  report: Report;
  /** Those that were counted, oldest first. */
  acts: LakeAct[];
  corrections: LakeAct[];
}

/** Counts the newest version of each decision. */
export function buildReport(sources: Sources, options: ReportOptions): Study {
  const { asOf, years, origin, behind = false, silentAfter = SILENT_AFTER_MONTHS } = options;
  const all = sources.atos.rows
    .filter(({ vigente }) => vigente)
    .sort((a, b) => a.data_publicacao.localeCompare(b.data_publicacao) || a.ato_id - b.ato_id);
  // The acts have the former names, and are all that an older lake has.
  const names: LakeCouncil[] = [...all.map((act) => ({ ...act, variaveis: null })), ...sources.conselhos.rows];
  const known = new Map(names.map((council) => [council.orgao_id, council]));
  const only = councilIds(names, options.councils ?? [], (error) => {
    throw error;
  });
  const exclude = councilIds(names, options.exclude ?? [], ({ message }) => options.logger?.warn(message));
  const isStudied = ({ orgao_id: id }: LakeCouncil): boolean =>
    !exclude.includes(id) && (only.length === 0 || only.includes(id));
  const [firstYear, lastYear] = years ?? [0, 9999];
  const published = all.filter((act) => isStudied(act) && yearOf(act) <= lastYear);
  const isChosen = (act: LakeAct): boolean => yearOf(act) >= firstYear && (!origin || act.origem === origin);
  const decisions = published.filter(({ natureza }) => isDecision(natureza));
  const acts = decisions.filter(isChosen);
  const corrections = published.filter((act) => !isDecision(act.natureza) && isChosen(act));

  const coverage = memoize(coverageOf(sources.edicoes.rows));
  const lastMonth = [addMonths(asOf.slice(0, 7), -1), `${lastYear}-12`].sort()[0];
  const recent = monthRange(addMonths(lastMonth, 1 - silentAfter), lastMonth).map(coverage);
  const gaps = recent.filter(({ status }) => status !== "complete");
  const seen = [...acts, ...(origin === "PLANILHA" ? [] : sources.edicoes.rows)].map(monthOf).sort();
  const firstMonth = years ? `${firstYear}-01` : (seen[0] ?? recent[0].month);
  const lastActMonth = acts.length > 0 ? monthOf(acts[acts.length - 1]) : lastMonth;

  const byCouncil = groupBy(decisions, ({ orgao_id }) => orgao_id);
  const byAcronym = groupBy([...known.values()], ({ orgao_sigla }) => orgao_sigla?.toLowerCase());
  const councils = [...known.values()].filter(isStudied).map((council): CouncilReport => {
    const { orgao_id: id, orgao_sigla: acronym, a_revisar = 0 } = council;
    const history = byCouncil.get(id) ?? [];
    const last = history.findLast(({ data_publicacao }) => data_publicacao <= asOf);
    const name = (last ?? council).orgao_nome;
    const since = last ? addMonths(monthOf(last), 1) : [firstMonth, recent[0].month].sort()[0];
    const months_since = { complete: 0, partial: 0, not_ingested: 0 };
    for (const month of monthRange(since, lastMonth)) months_since[coverage(month).status]++;
    const counted = history.filter(isChosen);
    return {
      id,
      acronym,
      siorg: council.codigo_siorg ?? null,
      name,
      label: acronym && byAcronym.get(acronym.toLowerCase())?.length === 1 ? acronym : (name ?? `id ${id}`),
      attributes: Object.fromEntries(variablesOf(council)),
      ...count(counted),
      summaries: summariesIn(counted),
      awaiting_review: a_revisar,
      last_act: last?.data_publicacao ?? null,
      last_act_reference: last?.ref_legal ?? null,
      last_act_summary: last?.ementa ?? null,
      days_since_last_act: last ? (Date.parse(asOf) - Date.parse(last.data_publicacao)) / DAY : null,
      months_since,
      status: since > recent[0].month ? "active" : gaps.length + a_revisar > 0 ? "unknown" : "silent",
      years: [...groupBy(counted, yearOf)].map(([year, ofYear]) => ({ year, ...count(ofYear) })),
      months: Object.fromEntries([...groupBy(counted, monthOf)].map(([month, { length }]) => [month, length])),
    };
  });
  councils.sort((a, b) => (a.name ?? "").localeCompare(b.name ?? "", "pt") || a.id - b.id);

  const totals = count(acts);
  const report: Report = {
    version: sources.atos.table.version,
    coverage_version: sources.edicoes.table?.version ?? null,
    councils_version: sources.conselhos.table?.version ?? null,
    behind,
    as_of: asOf,
    filters: { councils: only, exclude, years: years ?? null, origin: origin ?? null },
    excluded: exclude.map((id) => known.get(id)?.orgao_nome ?? `id ${id}`),
    silent_after: silentAfter,
    command: "",
    acts: acts.length,
    synthetic: acts.filter(({ sintetico }) => sintetico).length,
    several_acts: acts.filter(({ atos_na_materia = 1 }) => atos_na_materia > 1).length,
    summaries: summariesIn(acts),
    corrections: corrections.length,
    totals,
    typologies: [...new Set([...TYPOLOGIES, ...Object.keys(totals.typologies).sort()])],
    councils,
    variables: [
      ...byVariable("act", [...acts, ...corrections], acts, (act) => act),
      ...byVariable("council", [...known.values()].filter(isStudied), acts, (act) => known.get(act.orgao_id) ?? {}),
    ],
    months: monthRange(firstMonth, [lastActMonth, lastMonth].sort()[1]).map(coverage),
    to_download: gaps.filter(({ month }) => month >= FIRST_MONTH),
  };
  return { report: { ...report, command: commandFor(report) }, acts, corrections };
}

type Annotated = Pick<LakeAct, "variaveis">;

function byVariable(
  of: VariableReport["of"],
  rows: Annotated[],
  acts: LakeAct[],
  rowOf: (act: LakeAct) => Annotated,
): VariableReport[] {
  const names = new Set(rows.flatMap((row) => [...variablesOf(row).keys()]));
  return [...names]
    .sort((a, b) => a.localeCompare(b, "pt"))
    .map((name) => {
      const groups = groupBy(acts, (act) => variablesOf(rowOf(act)).get(name) ?? null);
      const values = [...groups].map(([value, having]) => ({ value, ...count(having) }));
      return { name, of, values: values.sort((a, b) => Number(!a.value) - Number(!b.value) || b.acts - a.acts) };
    });
}

function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

function summariesIn(acts: LakeAct[]): number {
  return acts.filter(({ natureza }) => natureza === "SUMULA").length;
}

function count(acts: LakeAct[]): Counts {
  const counts: Counts = { acts: acts.length, unclassified: 0, typologies: {} };
  for (const { tipologia_sigla: code } of acts) {
    if (code === null) counts.unclassified++;
    else counts.typologies[code] = (counts.typologies[code] ?? 0) + 1;
  }
  return counts;
}

/** Councils go by id, which needs no quoting and survives a change of name. */
function commandFor({ version, coverage_version, councils_version, as_of, filters, silent_after }: Report): string {
  const flags = {
    "lake-version": version,
    "coverage-version": coverage_version ?? "none",
    "councils-version": councils_version ?? "none",
    "as-of": as_of,
    council: filters.councils.join(","),
    exclude: filters.exclude.join(","),
    year: [...new Set(filters.years ?? [])].join("-"),
    origin: filters.origin ?? "",
    "silent-after": silent_after === SILENT_AFTER_MONTHS ? "" : silent_after,
  };
  const given = Object.entries(flags).filter(([, value]) => value !== "");
  return `conselhos report ${given.map(([name, value]) => `--${name} ${value}`).join(" ")}`;
}

function yearOf({ data_publicacao }: LakeAct): number {
  return Number(data_publicacao.slice(0, 4));
}

function monthOf({ data_publicacao }: Pick<LakeAct, "data_publicacao">): Month {
  return data_publicacao.slice(0, 7);
}
