// Spreadsheets, as xlsx or CSV: reading their cells, and importing the historical acts that they hold.
import { basename } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { Directory, describe, type Sighting } from "../councils/directory.js";
import { recordSightings } from "../councils/queue.js";
import { curate } from "../model.js";
import { append, fold, sha256 } from "../text.js";
import { headerKey, isUsualHeader, parseMapping } from "./columns.js";
import { type ReadOptions, readSheets } from "./read.js";
import type { Remark, SheetContents, SheetRecord } from "./records.js";
import { type Placed, storeRecord } from "./store.js";

const DEFAULT_SHEET_NAME = /^(planilha|plan|folha|pagina|sheet) ?\d*$/;

interface ImportOptions extends ReadOptions {
  /** The council of the rows that do not name one. */
  council?: string;
  /** Its values replace any that the acts have. */
  overwrite?: boolean;
}

export interface ImportReport {
  file: string;
  /** Every row with data counts under exactly one heading besides `total`. */
  rows: Record<"total" | "new" | "updated" | "unchanged" | "repeated" | "rejected", number>;
  /** Classifications recorded. */
  classified: number;
  /** Where each sheet's rows went. An acronym may mean another council than the one intended. */
  councils: { sheet: string; council: string; rows: number }[];
  /** The columns that hold something, and that no field reads. */
  unread: { sheet: string; columns: string[] }[];
  rejected: Remark[];
  notes: Remark[];
}

/** Loads the historical acts of a spreadsheet, in one transaction. */
export async function importSheet(
  connection: Connection,
  path: string,
  options: ImportOptions = {},
): Promise<ImportReport> {
  const sheets = await readSheets(path, options);
  const total = sheets.reduce((sum, { rows }) => sum + rows, 0);
  const report: ImportReport = {
    file: path,
    rows: { total, new: 0, updated: 0, unchanged: 0, repeated: 0, rejected: 0 },
    classified: 0,
    councils: [],
    unread: sheets.flatMap(({ name, unread }) => (unread.length > 0 ? { sheet: name, columns: unread } : [])),
    rejected: sheets.flatMap(({ rejected }) => rejected),
    notes: sheets.flatMap(({ notes }) => notes),
  };
  const mapped = parseMapping(options.columns ?? []).mapped.map(([field]) => field);
  const storing = { file: basename(path), mapped, overwrite: options.overwrite };
  await curate(connection, async () => {
    const records = await withoutActIds(connection, await place(connection, sheets, options.council, report), report);
    report.councils = tally(records);
    for (const record of distinct(records, report)) {
      const { row, classified, notes } = await storeRecord(connection, record, storing);
      report.rows[row]++;
      if (classified) report.classified++;
      report.notes.push(...notes.map((reason) => ({ sheet: record.sheet, row: record.row, reason })));
    }
  });
  const { rows } = report;
  rows.rejected = total - rows.new - rows.updated - rows.unchanged - rows.repeated;
  const position = ({ sheet }: Remark): number => sheets.findIndex(({ name }) => name === sheet);
  report.rejected.sort((a, b) => position(a) - position(b) || (a.row ?? 0) - (b.row ?? 0));
  return report;
}

/** Finds each record's council: by its own column, else --council, else the sheet's name, else its title. */
async function place(
  connection: Connection,
  sheets: SheetContents[],
  councilText: string | undefined,
  report: ImportReport,
): Promise<Placed[]> {
  const directory = await Directory.load(connection);
  const chosen = councilText === undefined ? undefined : directory.choose(councilText);
  if (chosen && sheets.filter(({ records }) => records.some(({ council }) => !council)).length > 1) {
    throw new Pg2DeltaError("USAGE", "--council would give several sheets to one council", {
      remedy: "Choose one sheet with --sheet NAME.",
    });
  }
  const sightings = new Map<string, Sighting>();
  const sight = (name: string): Sighting => {
    const sighting = sightings.get(name) ?? directory.locate(name) ?? { name, councils: [] };
    sightings.set(name, sighting);
    return sighting;
  };
  const placed: Placed[] = [];
  for (const { name: sheet, format, titles, records } of sheets) {
    const labels = [sheet, ...titles];
    // A file's name, or a sheet's default one, is seldom a body's and does not belong in the queue.
    const unnamed = format === "csv" || DEFAULT_SHEET_NAME.test(fold(sheet));
    const label =
      labels.find((text) => directory.councilOf(text)) ??
      labels.find((text) => directory.locate(text)) ??
      (unnamed ? "" : sheet);
    const named = [...new Set(labels.flatMap((text) => directory.councilOf(text) ?? []))];
    for (const record of records) {
      if (!record.council && !chosen && named.length > 1) {
        const reason = `its sheet's name and title mean ${named.map(describe).join(" and ")}; pass --sheet and --council`;
        report.rejected.push({ sheet, row: record.row, reason });
        continue;
      }
      const name = record.council || (chosen ? "" : label);
      const councils = name ? sight(name).councils : chosen ? [chosen] : [];
      const hash = sha256(record.date, record.reference, record.summary, record.content);
      if (councils.length === 1) placed.push({ ...record, sheet, council: councils[0], foundBy: name, hash });
      else report.rejected.push({ sheet, row: record.row, reason: whyUnplaced({ name, councils }, record) });
    }
  }
  await recordSightings(connection, [...sightings.values()]);
  return placed;
}

function whyUnplaced({ name, councils }: Sighting, record: SheetRecord): string {
  if (!name) return "nothing names its council; pass --council";
  const problem = councils.length > 0 ? `fits ${councils.map(describe).join(" and ")}` : "is not a known council";
  return `"${name}" ${problem}; settle it with \`conselhos aliases\`${record.council ? "" : ", or pass --council"}`;
}

/**
 * Rejects rows whose id is an ato_id, as in a list of acts to classify: they would enter as second acts, or overwrite
 * others. Such a row has the id, council and date of an act that did not come from this column.
 */
async function withoutActIds(connection: Connection, records: Placed[], report: ImportReport): Promise<Placed[]> {
  const acts = await connection.query<{ key: string; imported: boolean; own_id: string | null; header: string | null }>(
    `select concat_ws(' ', ato.id, orgao_id, data_publicacao) as key, origem = 'PLANILHA' as imported,
       id_planilha as own_id, campos #>> '{id,coluna}' as header
     from ato left join ato_planilha on ato_id = ato.id where ato.id::text = any($1)`,
    [records.map(({ id }) => id)],
  );
  const byKey = new Map(acts.map((act) => [act.key, act]));
  const isUsual = ({ headers }: Placed): boolean => isUsualHeader("id", headers.id ?? "");
  const isActId = (record: Placed): boolean => {
    const header = headerKey(record.headers.id ?? "");
    if (header === "atoid") return true;
    const act = byKey.get(`${record.id} ${record.council.id} ${record.date}`);
    if (!act?.imported) return act !== undefined;
    return !isUsual(record) && act.own_id !== record.id && header !== headerKey(act.header ?? "");
  };
  // A column is one thing or the other, so the rows that match speak for their sheet.
  const bySheet = new Map<string, Placed[]>();
  for (const record of records) append(bySheet, record.sheet, record);
  return [...bySheet].flatMap(([sheet, rows]) => {
    const matches = rows.filter(isActId);
    const refused = new Set(matches.length * 2 >= rows.length && !isUsual(rows[0]) ? rows : matches);
    const reason =
      `its ${rows[0].headers.id} is the ato_id of an act that is already in; ` +
      "to record its typology, name that column ato_id and run `make classificar FILE=…`";
    for (const { row } of refused) report.rejected.push({ sheet, row, reason });
    return rows.filter((row) => !refused.has(row));
  });
}

function tally(records: Placed[]): ImportReport["councils"] {
  const groups = new Map<string, Placed[]>();
  for (const record of records) append(groups, `${record.council.id} ${record.sheet}`, record);
  return [...groups.values()].map((rows) => ({
    sheet: rows[0].sheet,
    council: describe(rows[0].council),
    rows: rows.length,
  }));
}

/** An act is its council and its id. Of rows that share them, the first counts. */
function* distinct(records: Placed[], report: ImportReport): Generator<Placed> {
  const firsts = new Map<string, Placed>();
  for (const record of records) {
    const key = `${record.council.id} ${record.id}`;
    const first = firsts.get(key);
    if (!first) {
      firsts.set(key, record);
      yield record;
    } else if (first.hash === record.hash && first.typology === record.typology) {
      report.rows.repeated++;
    } else {
      const reason = `its id, ${record.id}, is that of row ${first.row} of ${first.sheet}, which differs`;
      report.rejected.push({ sheet: record.sheet, row: record.row, reason });
    }
  }
}
