import type { Connection } from "../postgres/connection.js";
import { emptyState, type State, type TableState } from "./state.js";
import type { StateFiles } from "./state-files.js";

/** The state during a run. Tasks record their tables in it, and `save` makes all that is recorded durable. */
export class StateStore {
  readonly #files: StateFiles;
  readonly #lockHolder: Connection;
  readonly #state: State;
  #exists: boolean;
  #unsaved = false;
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

  get undelivered(): readonly string[] {
    return this.#state.undelivered;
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

  clearUndelivered(): void {
    this.#state.undelivered = [];
    this.#unsaved = true;
  }

  /** Writes go one at a time, so tasks that end during one share the next. */
  save(): Promise<void> {
    const saved = this.#saving.then(() => this.#write());
    this.#saving = saved.catch(() => {});
    return saved;
  }

  async #write(): Promise<void> {
    if (!this.#unsaved) return;
    // With that connection went the lock, and another run may have begun.
    if (this.#lockHolder.failure) throw this.#lockHolder.failure;
    this.#unsaved = false;
    try {
      await this.#files.write(this.#state);
      this.#exists = true;
    } catch (error) {
      this.#unsaved = true;
      throw error;
    }
  }
}
