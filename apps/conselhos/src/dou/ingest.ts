import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Runtime } from "pg2delta";
import { type Connection, download, formatBytes, hasCode, monthOf, type Reply, SECOND, Zip } from "pg2delta/kit";
import type { Bronze } from "./bronze.js";
import { findRevisions, listingUrl, type Revision } from "./listing.js";
import { type PersistReport, persist } from "./persist.js";

interface IngestOptions extends Runtime {
  /** The open-data page. */
  page: string;
  /** How long the site may stay silent, in milliseconds. */
  timeout?: number;
  /** The pause before each retry, in milliseconds. */
  pauses?: number[];
}

export interface IngestReport extends PersistReport {
  /** `unchanged`: bronze already held every file that the page lists. */
  months: { month: string; status: "downloaded" | "unchanged" | "unpublished" | "failed" | "not_tried" }[];
}

const LIMITS = { pageBytes: 16 * 2 ** 20, zipBytes: 8 * 2 ** 30, failedMonthsInARow: 3 };

// The site answers 403 to a request with no Accept header.
const HEADERS = { accept: "text/html,application/zip,*/*", "user-agent": "Mozilla/5.0 (compatible; pg2delta)" };

/** Downloads what bronze lacks of each month, and persists the month's current files. */
export async function ingest(
  connection: Connection,
  bronze: Bronze,
  months: string[],
  options: IngestOptions,
): Promise<IngestReport> {
  const report: IngestReport = { months: [], files: [], failures: [] };
  let failedInARow = 0;
  for (const month of months) {
    const entry: IngestReport["months"][number] = { month, status: "not_tried" };
    report.months.push(entry);
    if (failedInARow === LIMITS.failedMonthsInARow) continue;
    const attempt = async (file: string, step: () => Promise<void>): Promise<void> => {
      try {
        await step();
      } catch (error) {
        if (!hasCode(error, "DOWNLOAD_FAILED")) throw error;
        report.failures.push({ file, error });
        entry.status = "failed";
      }
    };
    await attempt(month, async () => {
      const revisions = await list(month, options);
      const missing = revisions.filter(({ file }) => !existsSync(bronze.path(file)));
      entry.status = missing.length > 0 ? "downloaded" : revisions.length > 0 ? "unchanged" : "unpublished";
      for (const revision of missing) await attempt(revision.file, () => fetchRevision(bronze, revision, options));
      // Also what was not fetched now: an earlier run may have stopped short, or the database may be new.
      const held = revisions.map(({ file }) => bronze.path(file)).filter(existsSync);
      const { files, failures } = await persist(connection, bronze, held, options);
      report.files.push(...files);
      report.failures.push(...failures);
    });
    failedInARow = entry.status === "failed" ? failedInARow + 1 : 0;
  }
  return report;
}

async function list(month: string, options: IngestOptions): Promise<Revision[]> {
  const url = listingUrl(options.page, month);
  if (month > monthOf(new Date())) return [];
  return get(url, options, async (reply) => {
    const chunks: Uint8Array[] = [];
    for await (const chunk of bounded(reply, LIMITS.pageBytes)) chunks.push(chunk);
    return findRevisions(Buffer.concat(chunks).toString(), url, month);
  });
}

async function fetchRevision(bronze: Bronze, { url, file }: Revision, options: IngestOptions): Promise<void> {
  const task = `downloading ${basename(file)}`;
  options.logger?.info(task);
  await get(url, options, (reply) =>
    bronze.add(file, async (handle, scratch) => {
      const progress = (done: number, finished = false): void =>
        options.onProgress?.({ task, unit: "bytes", done, total: reply.length, finished });
      await writeFile(handle, bounded(reply, LIMITS.zipBytes, progress)).finally(() => progress(0, true));
      // With no Content-Length, only this tells a cut download, or an error page, from the file.
      (await Zip.open(scratch)).close();
    }),
  );
}

function get<T>(url: URL, options: IngestOptions, consume: (reply: Reply) => Promise<T>): Promise<T> {
  const { timeout: silenceLimit, pauses = [SECOND, 4 * SECOND, 15 * SECOND], signal, logger } = options;
  const failure = {
    message: `cannot download ${url.href}`,
    remedy: "Run again later; what has arrived is kept. If the page has moved, set CONSELHOS_DOU_URL.",
  };
  const onRetry = (notice: string): void => logger?.warn(`${failure.message}: ${notice}`);
  return download(url, { headers: HEADERS, silenceLimit, pauses, failure, signal, onRetry }, consume);
}

async function* bounded(
  { body }: Reply,
  limit: number,
  progress?: (bytes: number) => void,
): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > limit) throw new Error(`the answer is larger than ${formatBytes(limit)}`);
    progress?.(bytes);
    yield chunk;
  }
}
