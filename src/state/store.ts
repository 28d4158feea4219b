import type { TableConfig } from "../config/tables.js";
import type { Connection } from "../postgres/connection.js";
import type { StateFiles } from "./files.js";
import type { Span } from "./state.js";
import { emptyState, type State, type TableState } from "./state.js";
import { withTodaysDigest } from "./upgrade.js";

/** So many rows at stake, for each table in the last save, are worth another. */
const ROWS_PER_RECORD = 200;
/** The least that a reconcile costs, in rows read. */
const ROWS_PER_RECONCILE = 1000;

/** The state while the slot's lock is held. Tasks record their tables in it, and `save` makes all that is recorded durable. */
export class StateStore {
  readonly #files: StateFiles;
  readonly #lockHolder: Connection;
  readonly #state: State;
  #exists: boolean;
  #unsaved = false;
  /** What it would cost to reconcile the tables that have been loaded since the last save. */
  #rowsAtStake = 0;
  /** How many tables the last save held. */
  #savedTables = 0;
  #saving: Promise<unknown> = Promise.resolve();

  /** `saved` is ignored if it is that of another database. `lockHolder` holds the lock that keeps other runs out. */
  constructor(files: StateFiles, source: string, saved: State | undefined, lockHolder: Connection) {
    this.#files = files;
    this.#lockHolder = lockHolder;
    this.#state = saved?.source === source ? saved : emptyState(source);
    this.#exists = this.#state === saved;
  }

  /** Whether the lake holds a state for this database. */
  get exists(): boolean {
    return this.#exists;
  }

  get source(): string {
    return this.#state.source;
  }

  get current(): State {
    return this.#state;
  }

  /** The tables that have a backlog. */
  get backlogged(): string[] {
    return Object.keys(this.#state.backlogs);
  }

  get undelivered(): readonly string[] {
    return this.#state.undelivered;
  }

  /** Of every table that is recorded, also one that has left the configuration. */
  get names(): string[] {
    return Object.keys(this.#state.tables);
  }

  table(name: string): TableState | undefined {
    return this.#state.tables[name];
  }

  record(name: string, table: TableState): void {
    this.#state.tables[name] = table;
    this.#unsaved = true;
  }

  /** Changes part of a table that is recorded already. */
  amend(name: string, change: Partial<TableState>): void {
    this.record(name, { ...this.#state.tables[name], ...change });
  }

  addUndelivered(name: string): void {
    if (!this.#state.undelivered.includes(name)) this.#state.undelivered.push(name);
    this.#unsaved = true;
  }

  markDelivered(names: string[]): void {
    this.#state.undelivered = this.#state.undelivered.filter((name) => !names.includes(name));
    this.#unsaved = true;
  }

  backlog(name: string): Span[] {
    return this.#state.backlogs[name] ?? [];
  }

  /** The files that the spans name must be durable. */
  setBacklog(name: string, spans: Span[]): void {
    if (spans.length > 0) this.#state.backlogs[name] = spans;
    else delete this.#state.backlogs[name];
    this.#unsaved = true;
  }

  /** The part of an upgrade that needs the table's settings. */
  upgrade(config: TableConfig): void {
    const saved = this.table(config.name);
    if (saved) this.#state.tables[config.name] = withTodaysDigest(saved, config);
  }

  /** Writes go one at a time, so tasks that end during one share the next. */
  save(): Promise<void> {
    const saved = this.#saving.then(() => this.#write());
    this.#saving = saved.catch(() => {});
    return saved;
  }

  /**
   * For a new table, whose first load read `rows`. Without its record the next run only reads them again, so a large
   * state is saved once the tables at stake outweigh it. Saved for each, thousands of them would take quadratic time.
   */
  async saveIfWorthIt(rows: number): Promise<void> {
    this.#rowsAtStake += ROWS_PER_RECONCILE + rows;
    if (this.#rowsAtStake < ROWS_PER_RECORD * this.#savedTables) return;
    this.#rowsAtStake = 0;
    await this.save();
  }

  async #write(): Promise<void> {
    if (!this.#unsaved) return;
    // With that connection went the lock, and another run may have begun.
    if (this.#lockHolder.failure) throw this.#lockHolder.failure;
    this.#unsaved = false;
    this.#rowsAtStake = 0;
    this.#savedTables = this.names.length;
    try {
      await this.#files.write(this.#state);
      this.#exists = true;
    } catch (error) {
      this.#unsaved = true;
      throw error;
    }
  }
}
