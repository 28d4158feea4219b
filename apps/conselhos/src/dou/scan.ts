import { rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { Pg2DeltaError, type Runtime } from "pg2delta";
import { formatBytes, formatCount, hasCode, Zip, type ZipEntry } from "pg2delta/kit";
import { type Opening, openingOf } from "../councils/author.js";
import { plainText, unescaped } from "../html.js";
import { append, memoize, oneLine, parseDay, sha256 } from "../text.js";
import { type ArticleXml, parseArticle, unreadable } from "./article.js";
import { type Bronze, storageFailure } from "./bronze.js";

/** A real month has some 100 MB of XML in under 10,000 articles, and at most one ZIP within another. */
export const LIMITS = {
  articleBytes: 64 * 2 ** 20,
  unpackedBytes: 4 * 2 ** 30,
  entries: 250_000,
  nesting: 3,
  innerZips: 200,
};

export interface ScanOptions extends Runtime {
  /** Of the XML files that are not UTF-8 and declare none. */
  encoding?: string;
}

/** One XML entry, without its text. */
interface Part {
  path: string;
  /** Its place in the article. */
  number: number;
  zip: Zip;
  entry: ZipEntry;
  encoding?: string;
}

export interface Article {
  id: string;
  date: string;
  category: string;
  parts: Part[];
  /** From its first part. */
  opening?: Opening;
  /** Of those who sign any part. */
  posts: string[];
}

/** What a ZIP holds of one day, as a row of `edicao`. */
interface Edition {
  data_publicacao: string;
  ordinaria: boolean;
  numero: number | null;
}

export interface Unreadable {
  entry: string;
  reason: string;
}

const OPENING_BYTES = 4000;
const FILE_NAME = /(?:^|\/)[^/_]+_\d{8}_(\d+)(?:-(\d+))?[^/]*$/;

/** What a ZIP holds: the first of two passes, which checks every article and keeps only its opening words. */
export class Scan {
  entries = 0;
  skipped = 0;
  readonly unreadable: Unreadable[] = [];
  readonly #articles = new Map<string, Article>();
  readonly #editions = new Map<string, Edition>();
  readonly #lostParts = new Map<string, number[]>();
  // Few values recur in thousands of articles; and a string of its own for each would keep its markup alive.
  readonly #category = memoize(oneLine);
  readonly #post = memoize((html) => structuredClone(plainText(html)));
  readonly #day = memoize(parseDay);
  readonly #nested: Zip[] = [];
  readonly #bronze: Bronze;
  readonly #task: string;
  readonly #runtime: ScanOptions;
  #listed = 0;
  #unpacked = 0;

  constructor(bronze: Bronze, task: string, runtime: ScanOptions) {
    this.#bronze = bronze;
    this.#task = task;
    this.#runtime = runtime;
  }

  /** Oldest first, so that a text published again later becomes the later version. */
  get articles(): Article[] {
    return [...this.#articles.values()].sort((a, b) => Number(a.date > b.date) - Number(a.date < b.date));
  }

  /** A day was not read whole if an entry that may be of that day is unreadable. */
  editions(unreadable: Unreadable[]): Edition[] {
    const lost = unreadable.map(({ entry }) => /_(\d{4})(\d\d)(\d\d)_[^/]*$/.exec(entry)?.slice(1).join("-"));
    return [...this.#editions].map(([day, edition]) =>
      lost.includes(day) || lost.includes(undefined) ? { ...edition, ordinaria: false } : edition,
    );
  }

  /** Whether one of the article's parts could not be read, and has no other copy. */
  lacksPart({ id, parts }: Article): boolean {
    return (this.#lostParts.get(id) ?? []).some((lost) => !parts.some(({ number }) => number === lost));
  }

  async read(zip: Zip, prefix = "", depth = 0): Promise<void> {
    const { encoding } = this.#runtime;
    this.#count(zip.entryCount, 0);
    for (const [index, entry] of (await zip.entries()).entries()) {
      const path = prefix + entry.name;
      // Folders, images, and the resource forks that macOS adds.
      const kind = /(^|\/)\._/.test(entry.name) ? undefined : /\.(xml|zip)$/i.exec(entry.name)?.[1].toLowerCase();
      this.entries++;
      this.#count(0, kind ? entry.size : 0);
      if (index % 256 === 0) await this.#reportProgress();
      try {
        if (kind === "xml")
          this.#add({ path, zip, entry, encoding }, parseArticle(await zip.read(entry, LIMITS.articleBytes), encoding));
        else if (kind === "zip") await this.read(await this.#unpack(zip, entry, depth), `${path}/`, depth + 1);
        if (kind !== "xml") this.skipped++;
      } catch (error) {
        if (!hasCode(error, "BAD_INPUT") || this.#excess()) throw error;
        this.unreadable.push({ entry: path, reason: error.message });
        const [, id, number = 0] = FILE_NAME.exec(path) ?? [];
        if (id) append(this.#lostParts, id, Number(number));
      }
    }
  }

  close(): void {
    for (const zip of this.#nested) zip.close();
    this.#runtime.onProgress?.({ task: this.#task, unit: "bytes", done: 0, finished: true });
  }

  #add(part: Omit<Part, "number">, { attributes, text, posts }: ArticleXml): void {
    if (/^DO[23]/i.test(attributes.pubName ?? "")) {
      this.skipped++;
      return;
    }
    const date = this.#day(attributes.pubDate ?? "");
    if (!date) throw unreadable(`has no valid pubDate (${JSON.stringify(attributes.pubDate?.slice(0, 40) ?? "")})`);
    const category = this.#category(attributes.artCategory ?? "");
    const [, idInName, numberInName = 0] = FILE_NAME.exec(part.path) ?? [];
    const id =
      attributes.idMateria?.trim() ||
      idInName ||
      // Early files may have no identifier at all; then only the same text is the same article.
      `sem-id-${sha256(date, category, text("Identifica"), text("Texto")).slice(0, 20)}`;
    if (id.length > 100 || Buffer.byteLength(category) > 2000)
      throw unreadable("has an overlong idMateria or artCategory");

    const { pubName = "DO1", editionNumber = "" } = attributes;
    // An extra edition is DO1E, and has a letter after its number.
    const ordinaria = /^\s*DO1\s*$/i.test(pubName) && !/[a-z]/i.test(editionNumber);
    if (!this.#editions.get(date)?.ordinaria) {
      const numero = ordinaria && /^\d{1,3}$/.test(editionNumber) ? Number(editionNumber) : null;
      this.#editions.set(date, { data_publicacao: date, ordinaria, numero });
    }

    const number = Number(idInName ? numberInName : attributes.id) || 0;
    const article: Article = this.#articles.get(`${id} ${date}`) ?? { id, date, category, parts: [], posts: [] };
    this.#articles.set(`${id} ${date}`, article);
    article.category ||= category;
    if (article.parts.every((other) => number < other.number)) {
      // A copy, since a slice would keep the whole text alive.
      article.opening = structuredClone(openingOf(unescaped(text("Identifica", 500)), text("Texto", OPENING_BYTES)));
    }
    article.posts.push(...posts().map(this.#post));
    article.parts.push({ ...part, number });
  }

  async #unpack(zip: Zip, entry: ZipEntry, depth: number): Promise<Zip> {
    if (depth >= LIMITS.nesting) throw unreadable(`is a ZIP nested more than ${LIMITS.nesting} deep`);
    if (this.#nested.length >= LIMITS.innerZips) {
      throw unreadable(`is beyond the limit of ${LIMITS.innerZips} ZIPs within one`);
    }
    const scratch = this.#bronze.scratchFile();
    try {
      await writeFile(scratch, zip.stream(entry)).catch((cause) => {
        throw hasCode(cause, "BAD_INPUT") ? cause : storageFailure(scratch, cause);
      });
      const nested = await Zip.open(scratch);
      this.#nested.push(nested);
      return nested;
    } finally {
      // It stays readable for as long as it is open.
      rmSync(scratch, { force: true });
    }
  }

  #count(entries: number, bytes: number): void {
    this.#listed += entries;
    this.#unpacked += bytes;
    const excess = this.#excess();
    if (!excess) return;
    throw new Pg2DeltaError("BAD_INPUT", `the ZIP holds more than ${excess}, far beyond any real month`, {
      remedy: "Check where it came from. If it gathers many months, persist them one by one.",
    });
  }

  #excess(): string | undefined {
    if (this.#unpacked > LIMITS.unpackedBytes) return `${formatBytes(LIMITS.unpackedBytes)} of XML and inner ZIPs`;
    return this.#listed > LIMITS.entries ? `${formatCount(LIMITS.entries)} entries` : undefined;
  }

  /** Articles are read synchronously, so Ctrl-C is heard only here. */
  async #reportProgress(): Promise<void> {
    this.#runtime.onProgress?.({ task: this.#task, unit: "bytes", done: this.#unpacked });
    await setImmediate();
    this.#runtime.signal?.throwIfAborted();
  }
}
