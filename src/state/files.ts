/**
 * The state on storage. `state.json` holds all of it. When that is large, a run writes only `progress.json`: what has
 * changed since. Either file alone is safe to lose, since an older state can only lead to a reconcile.
 */

import { randomUUID } from "node:crypto";
import { digest } from "../digest.js";
import { Pg2DeltaError } from "../errors.js";
import type { Logger } from "../runtime.js";
import type { Storage } from "../storage/storage.js";
import { type Overlay, overlayOf, withOverlay } from "./overlay.js";
import { STATE_FORMAT, type State, stateFolder, statePath } from "./state.js";
import { upgradeState } from "./upgrade.js";

/** A state up to this size is always written whole. */
const SMALL_BYTES = 64 * 1024;
/** Progress up to this size costs no more to write than an empty file. */
const FREE_BYTES = 2048;

interface StoredState extends State {
  /** Names this writing of the file, if progress may follow it. */
  generation?: string;
  /** A checksum, which shows damage that leaves valid JSON. */
  seal: string;
}

interface Progress extends Overlay, Pick<State, "undelivered" | "backlogs"> {
  /** The generation of `state.json` that it applies to. */
  generation: string;
  /** Bytes of progress written since. Once they outweigh the state, that is written again. */
  written: number;
  seal?: string;
}

/** `state.json` as it was last read or written. */
interface Base {
  state: StoredState;
  bytes: number;
}

/** Undefined when there is none, or none that can be trusted. */
export function readState(lake: Storage, slot: string, logger?: Logger): Promise<State | undefined> {
  return new StateFiles(lake, slot).read(logger);
}

export class StateFiles {
  readonly #lake: Storage;
  readonly #slot: string;
  #base: Base | undefined;
  #written = 0;

  constructor(lake: Storage, slot: string) {
    this.#lake = lake;
    this.#slot = slot;
  }

  /** A second read skips a large `state.json` that is still the one that the progress applies to. */
  async read(logger?: Logger): Promise<State | undefined> {
    const known = this.#base;
    const [entry, latest] = known?.state.generation
      ? await Promise.all([this.#lake.stat(statePath(this.#slot)), this.#readProgress(known)])
      : [];
    const isCurrent = latest !== undefined && entry?.size === known?.bytes;
    if (!isCurrent) this.#base = await this.#readBase(logger);
    if (!this.#base) return undefined;
    const progress = isCurrent ? latest : await this.#readProgress(this.#base);
    this.#written = progress?.written ?? 0;
    const { format, source, tables, undelivered, backlogs } = this.#base.state;
    return upgradeState({
      format,
      source,
      tables: withOverlay(tables, progress ?? { most: {}, others: [] }),
      undelivered: [...(progress?.undelivered ?? undelivered)],
      backlogs: Object.assign(Object.create(null), progress?.backlogs ?? backlogs),
    });
  }

  async write(state: State): Promise<void> {
    const progress = this.#progressFor(state);
    if (progress) return this.#lake.put(this.#progressPath, lineOf({ ...progress, seal: digest(progress) }));

    const tables = Object.assign(Object.create(null), state.tables);
    const stored: StoredState = {
      ...state,
      tables,
      undelivered: [...state.undelivered],
      backlogs: { ...state.backlogs },
      seal: sealOf(state),
    };
    let bytes = lineOf(stored);
    if (bytes.length > SMALL_BYTES) bytes = lineOf(Object.assign(stored, { generation: randomUUID() }));
    // A write that fails may have landed all the same.
    const hadProgress = this.#base?.state.generation !== undefined;
    this.#base = undefined;
    await this.#lake.put(statePath(this.#slot), bytes);
    if (hadProgress) await this.#lake.delete(this.#progressPath);
    this.#base = { state: stored, bytes: bytes.length };
    this.#written = 0;
  }

  get #progressPath(): string {
    return `${stateFolder(this.#slot)}/progress.json`;
  }

  /** Undefined if the whole state is due. */
  #progressFor({ format, source, tables, undelivered, backlogs }: State): Progress | undefined {
    const { state: base, bytes = 0 } = this.#base ?? {};
    if (
      !base?.generation ||
      base.format !== format ||
      base.source !== source ||
      Object.keys(base.tables).some((name) => !(name in tables))
    )
      return undefined;
    const overlay = overlayOf(base.tables, tables);
    this.#written += Math.max(0, JSON.stringify(overlay).length - FREE_BYTES);
    if (this.#written > bytes) return undefined;
    return { generation: base.generation, written: this.#written, undelivered, backlogs, ...overlay };
  }

  async #readBase(logger: Logger | undefined): Promise<Base | undefined> {
    const bytes = await this.#lake.read(statePath(this.#slot));
    if (!bytes) return undefined;
    const state = parse<StoredState>(bytes);
    const file = `${this.#lake.location}/${statePath(this.#slot)}`;
    if (state && state.format > STATE_FORMAT) {
      throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `${file} has format ${state.format}, from a newer pg2delta`, {
        remedy: "Upgrade pg2delta.",
      });
    }
    // A table may be named `constructor`.
    if (isWhole(state))
      return { state: { ...state, tables: Object.assign(Object.create(null), state.tables) }, bytes: bytes.length };
    logger?.warn(`${file} is damaged, and is ignored`);
    return undefined;
  }

  async #readProgress({ state: { generation } }: Base): Promise<Progress | undefined> {
    const bytes = generation && (await this.#lake.read(this.#progressPath));
    const { seal, ...progress } = (bytes && parse<Progress>(bytes)) || ({} as Progress);
    return generation && progress.generation === generation && seal === digest(progress) ? progress : undefined;
  }
}

function lineOf(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value)}\n`);
}

function parse<Value>(bytes: Buffer): Value | undefined {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

function isWhole(state: StoredState | undefined): state is StoredState {
  if (!state?.format || !state.tables || !Array.isArray(state.undelivered)) return false;
  return state.seal === sealOf(state);
}

/** A digest of what decides which changes reach a table. */
function sealOf({ tables, backlogs }: State): string {
  const cursors = Object.entries(tables).map(([name, it]) => [name, it?.lsn, it?.awaited, it?.delta, it?.analysis]);
  return digest([...cursors, ...Object.entries(backlogs ?? {})]);
}
