// The report: which councils are active, and what they decide. It reads only the lake, so it needs no database, and
// the same versions, day and filters always give the same figures.
import type { DeltaTable, Logger } from "pg2delta";
import { addMonths, DAY, type Month, monthRange } from "pg2delta/kit";
import { type Act, TYPOLOGIES } from "../model.js";
import { append } from "../text.js";
import { councilIds, type LakeAct, readActs } from "./acts.js";
import { coverageOf, type Editions, type MonthCoverage } from "./coverage.js";

export const SILENT_AFTER_MONTHS = 6;

export interface ReportOptions {
  /** The day that silence is counted up to, YYYY-MM-DD. */
  asOf: string;
  editions?: Editions;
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
  /** Its name on the day of its last act. */
  name: string | null;
  /** Its acronym if no other council here has it, else its name. */
  label: string;
  /** This and what follows it consider acts of any origin, up to the end of the period. */
  last_act: string;
  last_act_reference: string | null;
  last_act_summary: string | null;
  days_since_last_act: number;
  /** The closed months since its last act, by how much of each was ingested. */
  months_since: Record<MonthCoverage["status"], number>;
  /** `unknown`: it has not published lately, but too few months were ingested to call that silence. */
  status: "active" | "silent" | "unknown";
  years: ({ year: number } & Counts)[];
  /** Only the months that have acts. */
  months: Record<Month, number>;
}

export interface Report {
  /** The lake table's version. */
  version: number;
  coverage_version: number | null;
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
  /** The standard typologies, and any of the researcher's own. */
  typologies: string[];
  councils: CouncilReport[];
  months: MonthCoverage[];
}

/** Counts the newest version of each act. `acts` are those that were counted. */
export async function buildReport(
  table: DeltaTable,
  options: ReportOptions,
): Promise<{ report: Report; acts: LakeAct[] }> {
  const { asOf, years, origin, editions, silentAfter = SILENT_AFTER_MONTHS } = options;
  const all = await readActs(table);
  const only = councilIds(all, options.councils ?? [], (error) => {
    throw error;
  });
  const exclude = councilIds(all, options.exclude ?? [], ({ message }) => options.logger?.warn(message));
  const [firstYear, lastYear] = years ?? [0, 9999];
  const studied = all.filter(
    (act) =>
      yearOf(act) <= lastYear && !exclude.includes(act.orgao_id) && (only.length === 0 || only.includes(act.orgao_id)),
  );
  const isCounted = (act: LakeAct): boolean => yearOf(act) >= firstYear && (!origin || act.origem === origin);
  const acts = studied.filter(isCounted);

  // The demo's days say nothing of the real gazette.
  const real = all.filter(({ sintetico }) => !sintetico);
  const gazette = (real.length > 0 ? real : all).filter(({ origem }) => origem === "DOU");
  const coverage = coverageOf(editions?.rows ?? [], new Set(gazette.map(({ data_publicacao }) => data_publicacao)));
  const lastMonth = [addMonths(asOf.slice(0, 7), -1), `${lastYear}-12`].sort()[0];

  const byCouncil = new Map<number, LakeAct[]>();
  for (const act of studied) append(byCouncil, act.orgao_id, act);
  // A council with no act in the chosen years stays, since that is what going silent looks like.
  const councils = [...byCouncil.values()]
    .filter((history) => !origin || history.some(({ origem }) => origem === origin))
    .map((history) => {
      const last = history.at(-1) as LakeAct;
      const since = monthRange(addMonths(monthOfAct(last), 1), lastMonth).map(coverage);
      return councilReport(last, history.filter(isCounted), since, { asOf, silentAfter });
    })
    .sort((a, b) => (a.name ?? "").localeCompare(b.name ?? "", "pt") || a.id - b.id);
  for (const council of councils) {
    const { acronym } = council;
    if (acronym && councils.filter((other) => other.acronym === acronym).length === 1) council.label = acronym;
  }

  const [firstAct, lastAct] = [acts[0], acts.at(-1)].map((act) => act && monthOfAct(act));
  const firstMonth = years ? `${firstYear}-01` : firstAct;
  const report: Report = {
    version: table.version,
    coverage_version: editions?.version ?? null,
    as_of: asOf,
    filters: { councils: only, exclude, years: years ?? null, origin: origin ?? null },
    excluded: exclude.map((id) => all.findLast(({ orgao_id }) => orgao_id === id)?.orgao_nome ?? `id ${id}`),
    silent_after: silentAfter,
    command: "",
    acts: acts.length,
    synthetic: acts.filter(({ sintetico }) => sintetico).length,
    several_acts: acts.filter(({ atos_na_materia = 1 }) => atos_na_materia > 1).length,
    typologies: [...new Set([...TYPOLOGIES, ...Object.keys(count(acts).typologies).sort()])],
    councils,
    months: firstMonth
      ? monthRange(firstMonth, lastAct && lastAct > lastMonth ? lastAct : lastMonth).map(coverage)
      : [],
  };
  return { report: { ...report, command: commandFor(report) }, acts };
}

function councilReport(
  last: LakeAct,
  acts: LakeAct[],
  since: MonthCoverage[],
  { asOf, silentAfter }: { asOf: string; silentAfter: number },
): CouncilReport {
  const monthsSince = { complete: 0, partial: 0, not_ingested: 0 };
  for (const { status } of since) monthsSince[status]++;
  const byYear = new Map<number, LakeAct[]>();
  const months: CouncilReport["months"] = {};
  for (const act of acts) {
    append(byYear, yearOf(act), act);
    months[monthOfAct(act)] = (months[monthOfAct(act)] ?? 0) + 1;
  }
  return {
    id: last.orgao_id,
    acronym: last.orgao_sigla,
    name: last.orgao_nome,
    label: last.orgao_nome ?? `id ${last.orgao_id}`,
    ...count(acts),
    last_act: last.data_publicacao,
    last_act_reference: last.ref_legal ?? null,
    last_act_summary: last.ementa ?? null,
    days_since_last_act: (Date.parse(asOf) - Date.parse(last.data_publicacao)) / DAY,
    months_since: monthsSince,
    status: since.length < silentAfter ? "active" : monthsSince.complete >= silentAfter ? "silent" : "unknown",
    years: [...byYear].map(([year, ofYear]) => ({ year, ...count(ofYear) })),
    months,
  };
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
function commandFor({ version, coverage_version, as_of, filters, silent_after }: Report): string {
  const flags = {
    "lake-version": version,
    "coverage-version": coverage_version ?? "none",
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

function monthOfAct({ data_publicacao }: LakeAct): Month {
  return data_publicacao.slice(0, 7);
}
