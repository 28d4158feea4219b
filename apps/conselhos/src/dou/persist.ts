// The gazette (Diário Oficial da União): downloading its ZIPs into bronze, and bringing their council acts into Postgres.
// The files are the Imprensa Nacional's open data: https://www.in.gov.br/acesso-a-informacao/dados-abertos/base-de-dados
import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { type Logger, Pg2DeltaError } from "pg2delta";
import { type Connection, formatBytes, hasCode, listSome, Zip } from "pg2delta/kit";
import { type Authorship, findAuthor } from "../councils/author.js";
import { Directory } from "../councils/directory.js";
import { addParents, recordCandidates, recordSightings, recordWaiting } from "../councils/queue.js";
import { type Act, curate, insertActs } from "../model.js";
import { append } from "../text.js";
import { assemble } from "./assemble.js";
import { type Bronze, zipsUnder } from "./bronze.js";
import { type Article, LIMITS, Scan, type ScanOptions, type Unreadable } from "./scan.js";

type Outcome = "new" | "new_version" | "unchanged";

export interface Persisted {
  /** Its path within bronze. */
  file: string;
  /** Every entry counts under exactly one heading besides `total`. */
  entries: Record<"total" | Outcome | "to_review" | "unknown_body" | "repeated" | "skipped" | "unreadable", number>;
  /** An act may span several entries. */
  acts: Record<Outcome, number>;
  unreadable: Unreadable[];
  /** Articles that count as one act, but seem to hold several. */
  several_acts: { ato_id: number; reference: string | null; acts: number }[];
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
export function chooseFiles(bronze: Bronze, paths: string[], date?: string, logger?: Logger): string[] {
  const expand = (path: string): string[] =>
    statSync(path, { throwIfNoEntry: false })?.isDirectory() ? zipsUnder(path) : [path];
  const all = paths.length > 0 ? paths.flatMap((path) => expand(resolve(path))) : bronze.files();
  const files = date ? filesOfDay(all, date, logger) : all;
  if (files.length > 0) return [...new Set(files)];
  const place = paths.join(", ") || bronze.folder;
  throw new Pg2DeltaError("NOT_FOUND", `there is no ${date ? `${date}-DO1*.zip` : "ZIP"} in ${place}`, {
    remedy: "Download Section 1 from INLABS in a browser, then save it there or name it: make persist ZIP=path",
  });
}

/** Section 1's files whose names give that day. Any other that may hold it is named in a warning. */
function filesOfDay(paths: string[], date: string, logger?: Logger): string[] {
  const named = paths.filter((path) => !/DO[23]/i.test(basename(path))).map((path) => ({ path, day: dayInName(path) }));
  const doubtful = named.filter(({ day }) => day !== date && date.startsWith(day)).map(({ path }) => basename(path));
  if (doubtful.length > 0) {
    logger?.warn(`not read, as the name gives no day: ${listSome(doubtful)}; \`make persist\` with no DATA reads all`);
  }
  return named.filter(({ day }) => day === date).map(({ path }) => path);
}

/** A day, a monthly file's month, or nothing. */
function dayInName(path: string): string {
  const name = basename(path);
  const { year, month, day } =
    /^S01(?<month>\d\d)(?<year>\d{4})/i.exec(name)?.groups ??
    /(?<!\d)(?<year>20\d\d)\D?(?<month>0\d|1[0-2])\D?(?<day>[0-3]\d)(?!\d)/.exec(name)?.groups ??
    /(?<!\d)(?<day>[0-3]\d)\D?(?<month>0\d|1[0-2])\D?(?<year>20\d\d)(?!\d)/.exec(name)?.groups ??
    {};
  return [year, month, day].filter(Boolean).join("-");
}

/** Brings the council acts of each ZIP into Postgres, one transaction for each. */
export async function persist(
  connection: Connection,
  bronze: Bronze,
  paths: string[],
  runtime: ScanOptions = {},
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

async function persistFile(
  connection: Connection,
  bronze: Bronze,
  path: string,
  runtime: ScanOptions,
): Promise<Persisted> {
  const zip = await Zip.open(path);
  const encoding = runtime.encoding ?? bronze.encodingOf(path);
  const scan = new Scan(bronze, basename(path), { ...runtime, encoding });
  try {
    await scan.read(zip);
    const file = await bronze.adopt(path);
    if (encoding && encoding !== bronze.encodingOf(bronze.path(file))) await bronze.keepEncoding(file, encoding);
    return await curate(connection, () => store(connection, scan, file));
  } finally {
    scan.close();
    zip.close();
  }
}

async function store(connection: Connection, scan: Scan, file: string): Promise<Persisted> {
  const acts = { new: 0, new_version: 0, unchanged: 0 };
  const entries = { total: scan.entries, ...acts, to_review: 0, unknown_body: 0, repeated: 0, skipped: scan.skipped };
  const unreadable = [...scan.unreadable];

  const directory = await Directory.load(connection);
  const { articles } = scan;
  const categories = [...new Set(articles.map(({ category }) => category))];
  directory.notePaths(categories);
  const councils = new Map(categories.map((category) => [category, directory.councilOf(category)?.id]));
  const reviewed = await reviewsOf(connection, articles);
  const councilOf = ({ id, category }: Article): number | undefined => reviewed.get(id) ?? councils.get(category);
  const shared = new Map(categories.map((category) => [category, directory.locate(category)?.name]));
  const owned = articles.filter(councilOf);
  const history = await versionsOf(connection, owned);
  const offers: (Article & Authorship)[] = [];
  const waiting = new Map<string, string[]>();
  const batch: Act[] = [];
  let characters = 0;

  for (const article of articles) {
    const council = councilOf(article);
    if (!council) {
      const distinct = new Set(article.parts.map(({ number, entry }) => `${number} ${entry.crc}`)).size;
      const author = !reviewed.has(article.id) && authorOf(directory, article, shared.get(article.category));
      if (author) offers.push({ ...article, ...author });
      entries[author ? "to_review" : "unknown_body"] += distinct;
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
      batch.push({ ...act, versao, orgao_id: council, arquivo: file });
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
  await addParents(connection);
  await recordOffers(connection, file, articles, offers);
  await recordCandidates(connection);
  await connection.query(
    `insert into edicao (arquivo, data_publicacao, ordinaria, numero)
     select $1, data_publicacao, ordinaria, numero from json_populate_recordset(null::edicao, $2)
     on conflict (arquivo, data_publicacao) do update
     set ordinaria = excluded.ordinaria, numero = excluded.numero, gravada_em = default
     where (edicao.ordinaria, edicao.numero) is distinct from (excluded.ordinaria, excluded.numero)`,
    [file, JSON.stringify(scan.editions(unreadable))],
  );
  const several_acts = await connection.query<Persisted["several_acts"][number]>(
    `select id as ato_id, ref_legal as reference, atos_na_materia as acts from ato
     where id_dou = any($1) and atos_na_materia > 1
       and not exists (select from ato as posterior where id_dou = ato.id_dou and versao > ato.versao)
     order by id`,
    [owned.map(({ id }) => id)],
  );
  return { file, entries: { ...entries, unreadable: unreadable.length }, acts, unreadable, several_acts };
}

/** An article filed under a `shared` name, which fits several councils, is one of theirs, whatever its words. */
function authorOf(
  directory: Directory,
  { opening, posts, category }: Article,
  shared?: string,
): Authorship | undefined {
  return (
    (opening && findAuthor(directory, opening, posts)) ?? (shared ? { name: shared, excerpt: category } : undefined)
  );
}

/** For each article that the researcher has decided about, the council that took it, or null. */
async function reviewsOf(connection: Connection, articles: Article[]): Promise<Map<string, number | null>> {
  const rows = await connection.query<{ id_dou: string; orgao_id: number | null }>(
    "select id_dou, orgao_id from materia_revisao where id_dou = any($1) and status <> 'AGUARDA'",
    [articles.map(({ id }) => id)],
  );
  return new Map(rows.map(({ id_dou, orgao_id }) => [id_dou, orgao_id]));
}

/** Makes `offers` the only ones of `articles` that wait for review. */
async function recordOffers(
  connection: Connection,
  file: string,
  articles: Article[],
  offers: (Article & Authorship)[],
): Promise<void> {
  const rows = offers.map(({ id, date, category, opening, name, excerpt }) => {
    return { id, date, category, title: opening?.title, name, excerpt };
  });
  await connection.query(
    `with oferta as (
       select * from json_to_recordset($2) as oferta (id text, date date, category text, title text, name text, excerpt text)
     ), saida as (
       delete from materia_revisao where status = 'AGUARDA' and id_dou = any($3) and id_dou not in (select id from oferta)
     )
     insert into materia_revisao (id_dou, data_publicacao, arquivo, categoria, titulo, autor, trecho)
     select id, date, $1, category, title, name, excerpt from oferta on conflict do nothing`,
    [file, JSON.stringify(rows), articles.map(({ id }) => id)],
  );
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
