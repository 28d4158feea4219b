// Spreadsheets, as xlsx or CSV: reading their cells, and importing the historical acts that they hold.
import { basename } from "node:path";
import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { reviewerId } from "../acts/classify.js";
import { type Council, Directory, describe, type Sighting } from "../councils/directory.js";
import { recordSightings } from "../councils/queue.js";
import { curate, insertActs } from "../model.js";
import { append, fold, sha256 } from "../text.js";
import { type ReadOptions, readSheets } from "./read.js";
import type { Remark, SheetContents, SheetRecord } from "./records.js";

/** The reviewer to whom the spreadsheet's classifications are credited. */
const SHEET_REVIEWER = "Planilha histórica";
const DEFAULT_SHEET_NAME = /^(planilha|plan|folha|pagina|sheet) ?\d*$/;

interface ImportOptions extends ReadOptions {
  /** The council of the rows that do not name one. */
  council?: string;
}

export interface ImportReport {
  file: string;
  /** Every row with data counts under exactly one heading besides `total`. */
  rows: Record<"total" | "new" | "updated" | "unchanged" | "repeated" | "rejected", number>;
  /** Classifications recorded. */
  classified: number;
  /** Where each sheet's rows went. An acronym may mean another council than the one intended. */
  councils: { sheet: string; council: string; rows: number }[];
  rejected: Remark[];
  notes: Remark[];
}

interface Placed extends Omit<SheetRecord, "council"> {
  sheet: string;
  council: Council;
  /** The name by which its council was found, so that resolving that name anew moves the act. */
  foundBy: string;
  hash: string;
}

interface Stored {
  id: number;
  hash: string | null;
  /** What the spreadsheet last said. */
  typology: string | null;
  /** Someone or something else has classified it. */
  reviewed: boolean;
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
    rejected: sheets.flatMap(({ rejected }) => rejected),
    notes: sheets.flatMap(({ notes }) => notes),
  };
  await curate(connection, async () => {
    const records = await place(connection, sheets, options.council, report);
    report.councils = tally(records);
    for (const record of distinct(records, report)) await store(connection, record, report);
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

async function store(connection: Connection, record: Placed, report: ImportReport): Promise<void> {
  const [stored] = await connection.query<Stored>(
    `select ato.id, hash_origem as hash,
       (array_agg(tipologia_sigla order by classificacao.id desc) filter (where revisor.nome = $3))[1] as typology,
       coalesce(bool_or(revisor.nome <> $3), false) as reviewed
     from ato
     left join classificacao on classificacao.ato_id = ato.id
     left join revisor on revisor.id = classificacao.revisor_id
     where orgao_id = $1 and id_planilha = $2
     group by ato.id`,
    [record.council.id, record.id, SHEET_REVIEWER],
  );
  const id = stored?.id ?? (await insert(connection, record, report.file));
  const edited = stored && stored.hash !== record.hash && (await update(connection, id, record));

  const typology = record.typology === stored?.typology ? undefined : record.typology;
  if (typology && stored?.reviewed) {
    const reason = `act ${id} has been classified since, so ${typology} was not recorded; use \`conselhos classify\``;
    report.notes.push({ sheet: record.sheet, row: record.row, reason });
  }
  const classifies = typology && !stored?.reviewed;
  if (classifies) {
    const reviewer = await reviewerId(connection, { reviewer: SHEET_REVIEWER });
    const statement = "insert into classificacao (ato_id, tipologia_sigla, revisor_id) values ($1, $2, $3)";
    await connection.query(statement, [id, typology, reviewer]);
    report.classified++;
  }
  report.rows[!stored ? "new" : edited || classifies ? "updated" : "unchanged"]++;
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
      arquivo: basename(file),
      hash_origem: record.hash,
    },
  ]);
  return id;
}

/** Applies a correction made in the spreadsheet. An empty cell or a missing column erases nothing. */
async function update(connection: Connection, id: number, record: Placed): Promise<boolean> {
  const columns = "(data_publicacao, ref_legal, ementa, conteudo)";
  const values = `($2::date, coalesce(nullif($3, ''), ref_legal), coalesce(nullif($4, ''), ementa),
    coalesce(nullif($5, ''), conteudo))`;
  const changed = await connection.query(
    `update ato set ${columns} = ${values}, hash_origem = $6
     where id = $1 and ${columns} is distinct from ${values} returning id`,
    [id, record.date, record.reference, record.summary, record.content, record.hash],
  );
  return changed.length > 0;
}
