// Takes the data file out of a ZIP or gzip archive. Names inside an archive are only matched, never written to.
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { basename } from "node:path/posix";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { type FileConfig, periodOf } from "../../config/files.js";
import { messageOf, type Pg2DeltaError } from "../../errors.js";
import { badInput } from "../../io/bad-input.js";
import type { Month } from "../../io/months.js";
import { Zip, type ZipEntry } from "../../io/zip.js";
import { formatBytes, listSome } from "../../units.js";
import { cannotKeepCopy } from "../fetch/published-file.js";
import { fillPattern } from "../fetch/schedule.js";
import { MissingMember, quoted } from "./sheet.js";

export interface Unpacking {
  archive: string;
  /** Where the data file is written. */
  destination: string;
  month: Month;
  series: FileConfig;
  signal?: AbortSignal;
}

/** Folders, and what macOS and Windows add to an archive unasked. */
const NOT_DATA = /\/$|(^|\/)(__MACOSX\/|\._|(\.DS_Store|Thumbs\.db|desktop\.ini)$)/i;

/** Workbooks are ZIP archives too. */
const WORKBOOK_PARTS = ["[Content_Types].xml", "META-INF/manifest.xml"];

/** Returns the unpacked size. */
export async function unpackZip(unpacking: Unpacking): Promise<number> {
  const zip = await Zip.open(unpacking.archive);
  try {
    const entry = chooseMember(await zip.entries(), unpacking);
    if (entry.size > unpacking.series.unpack_limit) throw tooLarge(unpacking.series);
    return await save(zip.stream(entry), unpacking).catch((error: Pg2DeltaError) => {
      throw error.code === "BAD_INPUT" ? error.within(quoted(entry.name)) : error;
    });
  } finally {
    zip.close();
  }
}

export function unpackGzip(unpacking: Unpacking): Promise<number> {
  async function* chunks(): AsyncGenerator<Buffer> {
    try {
      yield* pipeline(createReadStream(unpacking.archive), createGunzip(), () => {});
    } catch (error) {
      throw badInput(`the gzip data is damaged (${messageOf(error)})`, "Run again once the file has been corrected.");
    }
  }
  return save(chunks(), unpacking);
}

function chooseMember(entries: ZipEntry[], { series, month }: Unpacking): ZipEntry {
  if (entries.some(({ name }) => WORKBOOK_PARTS.includes(name))) {
    throw badInput("the file is a spreadsheet workbook", "Save it as CSV, or point url at a CSV or Parquet file.");
  }
  const files = entries.filter(({ name }) => !NOT_DATA.test(name));
  if (files.length === 0) throw badInput("the ZIP holds no file", "Run again once the file has been corrected.");
  const wanted = series.member && fillPattern(series.member, month);
  const found = wanted ? matching(files, wanted) : files;
  if (found.length === 1) return found[0];

  const list = (some: ZipEntry[]): string => listSome(some.map(({ name }) => JSON.stringify(name)));
  const remedy = "Set member to the name of the one to load. It may hold * for any text, {yyyy} and {mm}.";
  if (found.length > 1) {
    throw badInput(`the ZIP holds several files${wanted ? ` that match ${wanted}` : ""}: ${list(found)}`, remedy);
  }
  const message = `the ZIP holds no ${wanted}, only ${list(files)}`;
  // An archive that covers several periods gains its members one by one.
  const shared = periodOf({ url: series.url }) !== periodOf(series);
  throw shared ? new MissingMember(message, remedy) : badInput(message, remedy);
}

/** By the whole path if any matches, else by the name without its folders; in any case of letters. */
function matching(files: ZipEntry[], wanted: string): ZipEntry[] {
  const exact = files.filter(({ name }) => name === wanted);
  if (exact.length > 0) return exact;
  const parts = wanted.split("*").map((part) => part.normalize().replace(/[^\p{L}\p{N}]/gu, "\\$&"));
  const pattern = new RegExp(`^${parts.join(".*")}$`, "i");
  const byPath = files.filter(({ name }) => pattern.test(name.normalize()));
  return byPath.length > 0 ? byPath : files.filter(({ name }) => pattern.test(basename(name).normalize()));
}

async function save(chunks: AsyncIterable<Buffer>, { destination, series, signal }: Unpacking): Promise<number> {
  const file = await open(destination, "w").catch(cannotKeepCopy);
  let bytes = 0;
  try {
    for await (const chunk of chunks) {
      signal?.throwIfAborted();
      bytes += chunk.length;
      if (bytes > series.unpack_limit) throw tooLarge(series);
      await file.writeFile(chunk).catch(cannotKeepCopy);
    }
  } finally {
    await file.close();
  }
  return bytes;
}

function tooLarge({ unpack_limit }: FileConfig): Pg2DeltaError {
  return badInput(
    `it unpacks to more than ${formatBytes(unpack_limit)}`,
    "If a file of that size is expected, raise unpack_limit. The temporary folder must have room for it.",
  );
}
