import { join } from "node:path";
import type { Config } from "../config/schema.js";
import { digest } from "../digest.js";
import { messageOf } from "../errors.js";
import type { PipelineOptions } from "../pipeline/session.js";
import type { Logger } from "../runtime.js";
import { machineFolder } from "../state/machine.js";
import { stateFolder, statePath } from "../state/state.js";
import { LocalStorage } from "../storage/local.js";
import { openLake } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";

const FORMAT = 1;

const ERASED = "(the message was removed by pg2delta erase)";

const WITHHELD = "(the message was removed, since it may quote a row)";

/** The codes of errors whose messages never come from a statement or a row. */
const QUOTES_NO_ROW =
  /^(CONNECTION_FAILED|STORAGE_ERROR|DAMAGED_FILE|COMMIT_CONFLICT|BUSY|GAVE_WAY|SOURCE_CHANGED|HOOK_FAILED|CONFIG_INVALID|SERVER_UNSUITABLE|NOT_OURS|NOT_FOUND|UNSUPPORTED_FEATURE)$/;

const LISTS = ["alerts", "runs", "freshness", "paced"] as const;

type List = (typeof LISTS)[number];

interface Stored {
  format: number;
  /** Epoch milliseconds. Of several copies, the latest counts. */
  written: number;
  entries: unknown[];
  /** Absent where an earlier release stored errors whole, with any row that they quote. */
  screened?: true;
}

/**
 * Recent runs, open alerts and freshness results, as lists in small files beside the pipeline's state. When the lake cannot take one, which is
 * when alerts matter most, it goes to this machine's own folder, or at least stays in memory.
 * Nothing here fails or waits for the disk, since a lost list costs only a repeated alert or a gap in a chart.
 */
export class Journal {
  /** Undefined if the configuration names none. */
  readonly lake: Storage | undefined;
  readonly #slot: string;
  readonly #machine: Storage;
  readonly #logger: Logger | undefined;
  readonly #unsaved = new Map<List, Stored>();
  /** The lake's lists that a newer pg2delta wrote, which are left alone. */
  readonly #newer = new Set<List>();

  private constructor(config: Config, lake: Storage | undefined, logger: Logger | undefined) {
    this.lake = lake;
    this.#slot = config.source.slot;
    this.#machine = new LocalStorage(
      join(machineFolder(), "health", digest([config.lake ?? config.folder, this.#slot])),
    );
    this.#logger = logger;
  }

  static async open(config: Config, { storage, logger, signal }: PipelineOptions): Promise<Journal> {
    return new Journal(config, storage ?? (config.lake ? await openLake(config, signal) : undefined), logger);
  }

  async read<Entry>(list: List): Promise<Entry[]> {
    const [shared, own] = await Promise.all([
      readList(this.lake, this.#lakePath(list)),
      readList(this.#machine, `${list}.json`),
    ]);
    if (shared && shared.format > FORMAT) this.#newer.add(list);
    const copies = [shared, own, this.#unsaved.get(list)].filter(isValid);
    const latest = copies.sort((a, b) => a.written - b.written).at(-1);
    if (!latest || latest.screened) return (latest?.entries ?? []) as Entry[];
    const text = JSON.stringify(latest.entries, withoutQuotedRows);
    if (text !== JSON.stringify(latest.entries)) await this.write(list, JSON.parse(text));
    return JSON.parse(text);
  }

  async write<Entry>(list: List, entries: Entry[]): Promise<void> {
    const stored: Stored = { format: FORMAT, written: Date.now(), entries, screened: true };
    const bytes = Buffer.from(`${JSON.stringify(stored)}\n`);
    this.#unsaved.delete(list);
    if (await this.#writeToLake(list, bytes).catch(() => false)) return;
    await this.#machine.put(`${list}.json`, bytes, { durable: false }).catch((error) => {
      this.#unsaved.set(list, stored);
      this.#logger?.debug(`${list}.json was not saved: ${messageOf(error)}`);
    });
  }

  /**
   * Removes what may quote a row of this table, from every copy: the messages of errors and alerts that name it, and
   * its newest value. Unlike the other methods, it fails if it cannot.
   */
  async forget(table: string): Promise<void> {
    const blank = (key: string, value: unknown): unknown =>
      key === "message" ? ERASED : key === "remedy" ? undefined : value;
    const name = new RegExp(`(?<!\\w)${JSON.stringify(table).slice(1, -1).replace(/\W/g, "\\$&")}(?!\\w)`);
    const mentions = (entry: unknown): boolean => name.test(JSON.stringify(entry));
    for (const list of LISTS) {
      for (const [storage, path] of [
        [this.lake, this.#lakePath(list)],
        [this.#machine, `${list}.json`],
      ] as const) {
        if (!storage || !(await storage.stat(path))) continue;
        const stored = await readList(storage, path);
        // Freshness is found again from the lake. A list that cannot be read cannot be searched either.
        if (list === "freshness" || !isValid(stored)) await storage.delete(path);
        else if (stored.entries.some(mentions)) {
          const entries = stored.entries.map((entry) =>
            mentions(entry) ? JSON.parse(JSON.stringify(entry, blank)) : entry,
          );
          await storage.put(path, Buffer.from(`${JSON.stringify({ ...stored, entries })}\n`));
        }
      }
    }
  }

  /** A folder without this pipeline's state may be a mistyped path, or someone else's lake. */
  async #writeToLake(list: List, bytes: Buffer): Promise<boolean> {
    if (!this.lake || this.#newer.has(list) || !(await this.lake.stat(statePath(this.#slot)))) return false;
    await this.lake.put(this.#lakePath(list), bytes, { durable: false });
    return true;
  }

  #lakePath(list: List): string {
    return `${stateFolder(this.#slot)}/${list}.json`;
  }
}

/** A replacer for `JSON.stringify`, over runs and alerts. */
function withoutQuotedRows(key: string, value: { code?: string; kind?: string } | null): unknown {
  const mayQuote = key === "error" ? value && !QUOTES_NO_ROW.test(value.code ?? "") : value?.kind === "failed_run";
  return mayQuote ? { ...value, message: WITHHELD, remedy: undefined } : value;
}

async function readList(storage: Storage | undefined, path: string): Promise<Stored | undefined> {
  try {
    const bytes = await storage?.read(path);
    return bytes && JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

function isValid(stored: Stored | undefined): stored is Stored {
  if (stored?.format !== FORMAT || !Array.isArray(stored.entries)) return false;
  return stored.entries.every((entry) => entry !== null && typeof entry === "object");
}
