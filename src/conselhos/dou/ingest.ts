import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { hasCode } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import type { Runtime } from "../../runtime.js";
import { formatBytes } from "../../units.js";
import { Zip } from "../zip.js";
import type { Bronze } from "./bronze.js";
import { type Body, get, type Patience } from "./http.js";
import { findRevisions, listingUrl, type Revision } from "./listing.js";
import { type PersistReport, persist } from "./persist.js";

interface IngestOptions extends Runtime {
  /** The open-data page. */
  page: string;
  patience: Patience;
}

export interface IngestReport extends PersistReport {
  /** `unchanged`: bronze already held every file that the page lists. */
  months: { month: string; status: "downloaded" | "unchanged" | "unpublished" | "failed" | "not_tried" }[];
}

const LIMITS = { pageBytes: 16 * 2 ** 20, zipBytes: 8 * 2 ** 30, failedMonthsInARow: 3 };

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
      for (const revision of missing) await attempt(revision.file, () => download(bronze, revision, options));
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
  if (month > new Date().toISOString().slice(0, 7)) return [];
  return get(url, options.patience, options, async (body) => {
    const chunks: Uint8Array[] = [];
    for await (const chunk of bounded(body, LIMITS.pageBytes)) chunks.push(chunk);
    return findRevisions(Buffer.concat(chunks).toString(), url, month);
  });
}

async function download(bronze: Bronze, { url, file }: Revision, options: IngestOptions): Promise<void> {
  const task = `downloading ${basename(file)}`;
  options.logger?.info(task);
  await get(url, options.patience, options, (body) =>
    bronze.add(file, async (scratch) => {
      const progress = (done: number, finished = false): void =>
        options.onProgress?.({ task, unit: "bytes", done, total: body.length, finished });
      await writeFile(scratch, bounded(body, LIMITS.zipBytes, progress)).finally(() => progress(0, true));
      // With no Content-Length, only this tells a cut download, or an error page, from the file.
      (await Zip.open(scratch)).close();
    }),
  );
}

async function* bounded(
  { chunks }: Body,
  limit: number,
  progress?: (bytes: number) => void,
): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > limit) throw new Error(`the answer is larger than ${formatBytes(limit)}`);
    progress?.(bytes);
    yield chunk;
  }
}
