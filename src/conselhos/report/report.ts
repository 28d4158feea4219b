// The report: counts of the lake's acts. It reads only the lake, so it needs no database.
import type { DeltaTable } from "../../delta/table.js";
import { DAY } from "../../units.js";

interface YearCounts {
  year: number;
  acts: number;
  unclassified: number;
  /** Only the typologies that occur. */
  typologies: Record<string, number>;
}

export interface CouncilReport {
  id: number;
  acronym: string | null;
  /** Its name on the day of its last act. */
  name: string | null;
  acts: number;
  last_act: string;
  days_since_last_act: number;
  years: YearCounts[];
}

export interface Report {
  /** The lake table's version: with it, these figures can be had again. */
  version: number;
  acts: number;
  /** How many of them are the demo's. */
  synthetic: number;
  councils: CouncilReport[];
}

interface LakeRow {
  vigente: boolean;
  orgao_id: number;
  orgao_sigla: string | null;
  orgao_nome: string | null;
  data_publicacao: string;
  tipologia_sigla: string | null;
  sintetico: boolean;
}

const COLUMNS = ["vigente", "orgao_id", "orgao_sigla", "orgao_nome", "data_publicacao", "tipologia_sigla", "sintetico"];

/** Counts the newest version of each act by council, year and typology. `today` is YYYY-MM-DD. */
export async function buildReport(table: DeltaTable, today: string): Promise<Report> {
  const report: Report = { version: table.version, acts: 0, synthetic: 0, councils: [] };
  const councils = new Map<number, CouncilReport>();
  for await (const row of table.rows({ columns: COLUMNS }) as AsyncIterable<unknown> as AsyncIterable<LakeRow>) {
    if (!row.vigente) continue;
    const { orgao_id: id, orgao_sigla: acronym, orgao_nome: name, data_publicacao: date, tipologia_sigla } = row;
    const latest = {
      id,
      acronym,
      name,
      last_act: date,
      days_since_last_act: (Date.parse(today) - Date.parse(date)) / DAY,
    };
    const council = councils.get(id) ?? { ...latest, acts: 0, years: [] };
    councils.set(id, date > council.last_act ? Object.assign(council, latest) : council);

    const counts = countsOf(council, Number(date.slice(0, 4)));
    if (tipologia_sigla === null) counts.unclassified++;
    else counts.typologies[tipologia_sigla] = (counts.typologies[tipologia_sigla] ?? 0) + 1;
    for (const total of [counts, council, report]) total.acts++;
    if (row.sintetico) report.synthetic++;
  }
  report.councils = [...councils.values()].sort(
    (a, b) => (a.name ?? "").localeCompare(b.name ?? "", "pt") || a.id - b.id,
  );
  for (const { years } of report.councils) years.sort((a, b) => a.year - b.year);
  return report;
}

function countsOf({ years }: CouncilReport, year: number): YearCounts {
  if (!years.some((counts) => counts.year === year)) years.push({ year, acts: 0, unclassified: 0, typologies: {} });
  return years.find((counts) => counts.year === year) as YearCounts;
}
