// The gazette (Diário Oficial da União): downloading its ZIPs into bronze, and bringing their council acts into Postgres.
// The files are the Imprensa Nacional's open data: https://www.in.gov.br/acesso-a-informacao/dados-abertos/base-de-dados
import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { hasCode, Pg2DeltaError } from "../../errors.js";
import { Zip } from "../../io/zip.js";
import type { Connection } from "../../postgres/connection.js";
import type { Runtime } from "../../runtime.js";
import { formatBytes } from "../../units.js";
import { Directory } from "../councils/directory.js";
import { recordSightings, recordWaiting } from "../councils/queue.js";
import { type Act, curate, insertActs } from "../model.js";
import { append } from "../text.js";
import { assemble } from "./assemble.js";
import { type Bronze, zipsUnder } from "./bronze.js";
import { type Article, LIMITS, Scan, type Unreadable } from "./scan.js";

type Outcome = "new" | "new_version" | "unchanged";

export interface Persisted {
  /** Its path within bronze. */
  file: string;
  /** Every entry counts under exactly one heading besides `total`. */
  entries: Record<"total" | Outcome | "unknown_body" | "repeated" | "skipped" | "unreadable", number>;
  /** An act may span several entries. */
  acts: Record<Outcome, number>;
  unreadable: Unreadable[];
}

interface FileFailure {
  file: string;
  error: Pg2DeltaError;
}

export interface PersistReport {
  files: Persisted[];
  /** Files of which nothing went in. They do not hold up the others. */
  failures: FileFailure[];
}

const BATCH = { acts: 200, characters: 4 * 2 ** 20 };

/** The files that the user means: those named, or in the folders named, or else all of bronze; of one day if given. */
export function chooseFiles(bronze: Bronze, paths: string[], date?: string): string[] {
  const expand = (path: string): string[] =>
    statSync(path, { throwIfNoEntry: false })?.isDirectory() ? zipsUnder(path) : [path];
  const all = paths.length > 0 ? paths.flatMap((path) => expand(resolve(path))) : bronze.files();
  const files = all.filter((path) => !date || basename(path).toUpperCase().startsWith(`${date}-DO1`));
  if (files.length > 0) return [...new Set(files)];
  const place = paths.join(", ") || bronze.folder;
  throw new Pg2DeltaError("NOT_FOUND", `there is no ${date ? `${date}-DO1*.zip` : "ZIP"} in ${place}`, {
    remedy: "Download Section 1 from INLABS in a browser, then save it there or name it: make persist ZIP=path",
  });
}

/** Brings the council acts of each ZIP into Postgres, one transaction for each. */
export async function persist(
  connection: Connection,
  bronze: Bronze,
  paths: string[],
  runtime: Runtime = {},
): Promise<PersistReport> {
  const report: PersistReport = { files: [], failures: [] };
  for (const path of paths) {
    try {
      report.files.push(await persistFile(connection, bronze, path, runtime));
    } catch (error) {
      if (!hasCode(error, "BAD_INPUT", "NOT_FOUND")) throw error;
      report.failures.push({ file: path, error: error.within(path) });
    }
  }
  return report;
}

async function persistFile(connection: Connection, bronze: Bronze, path: string, runtime: Runtime): Promise<Persisted> {
  const task = basename(path);
  const zip = await Zip.open(path);
  const scan = new Scan(bronze, task, runtime);
  try {
    await scan.read(zip);
    const file = await bronze.adopt(path);
    return await curate(connection, () => store(connection, scan, file));
  } finally {
    scan.close();
    zip.close();
    runtime.onProgress?.({ task, unit: "bytes", done: 0, finished: true });
  }
}

async function store(connection: Connection, scan: Scan, file: string): Promise<Persisted> {
  const acts = { new: 0, new_version: 0, unchanged: 0 };
  const entries = { total: scan.entries, ...acts, unknown_body: 0, repeated: 0, skipped: scan.skipped };
  const unreadable = [...scan.unreadable];

  const directory = await Directory.load(connection);
  const { articles } = scan;
  const categories = [...new Set(articles.map(({ category }) => category))];
  const councils = new Map(categories.map((category) => [category, directory.councilOf(category)]));
  const history = await versionsOf(
    connection,
    articles.filter(({ category }) => councils.get(category)),
  );
  const waiting = new Map<string, string[]>();
  const batch: Act[] = [];
  let characters = 0;

  for (const article of articles) {
    const council = councils.get(article.category);
    if (!council) {
      const distinct = new Set(article.parts.map(({ number, entry }) => `${number} ${entry.crc}`)).size;
      entries.unknown_body += distinct;
      entries.repeated += article.parts.length - distinct;
      append(waiting, article.category, article.id);
      continue;
    }
    const reason = whyUnfit(scan, article);
    if (reason) {
      unreadable.push(...article.parts.map(({ path }) => ({ entry: path, reason })));
      continue;
    }
    const { versions, repeated } = await assemble(article);
    entries.repeated += repeated;
    for (const { act, entries: count } of versions) {
      const known = history.get(article.id) ?? [];
      const seen = known.some(({ hash }) => hash === act.hash_origem);
      const outcome = seen ? "unchanged" : known.length > 0 ? "new_version" : "new";
      acts[outcome]++;
      entries[outcome] += count;
      if (seen) continue;
      const versao = (known.at(-1)?.versao ?? 0) + 1;
      append(history, article.id, { versao, hash: act.hash_origem });
      batch.push({ ...act, versao, orgao_id: council.id, arquivo: file });
      characters += act.conteudo?.length ?? 0;
      if (batch.length < BATCH.acts && characters < BATCH.characters) continue;
      await insertActs(connection, batch.splice(0));
      characters = 0;
    }
  }
  await insertActs(connection, batch);
  await recordWaiting(connection, file, waiting);
  await recordSightings(
    connection,
    categories.flatMap((category) => directory.sightings(category)),
  );
  return { file, entries: { ...entries, unreadable: unreadable.length }, acts, unreadable };
}

/** An act with a hole in it would pass for whole, and its full text would later pass for a new version. */
function whyUnfit(scan: Scan, article: Article): string | undefined {
  if (scan.lacksPart(article)) return `is held back, as another part of article ${article.id} is unreadable`;
  const bytes = article.parts.reduce((sum, { entry }) => sum + entry.size, 0);
  if (bytes <= LIMITS.articleBytes) return undefined;
  return `is part of an article of ${formatBytes(bytes)}, above the limit of ${formatBytes(LIMITS.articleBytes)}`;
}

async function versionsOf(
  connection: Connection,
  articles: Article[],
): Promise<Map<string, { versao: number; hash: string }[]>> {
  const rows = await connection.query<{ id_dou: string; versao: number; hash: string }>(
    "select id_dou, versao, hash_origem as hash from ato where id_dou = any($1) order by versao",
    [articles.map(({ id }) => id)],
  );
  const history = new Map<string, typeof rows>();
  for (const row of rows) append(history, row.id_dou, row);
  return history;
}
