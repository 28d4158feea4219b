/** `on_change` as a job. The state lists the tables that changed, until the command has succeeded for them. */

import type { Config } from "../config/schema.js";
import { asPg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { StateStore } from "../state/store.js";
import { Background } from "./background.js";
import type { SyncReport } from "./report.js";
import type { Schedule } from "./schedule.js";
import { Timing } from "./schedule.js";
import type { OnWork } from "./table.js";

export class Hook extends Timing {
  /** Gives the commit that each changed table was at when the command started. */
  work: Background<Map<string, string | null | undefined>> | undefined;
  readonly #config: Config;
  readonly #schedule: Schedule;
  readonly #now: () => number;
  readonly #options: Runtime & { onWork?: OnWork };

  constructor(config: Config, schedule: Schedule, now: () => number, options: Runtime & { onWork?: OnWork }) {
    super();
    this.#config = config;
    this.#schedule = schedule;
    this.#now = now;
    this.#options = options;
  }

  /** To be collected, or to be run after it failed or was put off. */
  get callsForTurn(): boolean {
    return this.work ? this.work.result !== undefined : this.behind && this.dueAt <= this.#now();
  }

  startIfDue(state: StateStore, report: SyncReport): void {
    const { on_change: command, folder } = this.#config;
    if (this.work || this.dueAt > this.#now()) return;
    const changed = [...state.undelivered];
    // Another run may have delivered what it failed for.
    if (!command || changed.length === 0) {
      this.#schedule.succeeded(this.#now(), this);
      return;
    }
    const commits = new Map(changed.map((name) => [name, state.table(name)?.delta.commit]));
    const { onWork, signal } = this.#options;
    const run = async (): Promise<typeof commits> => {
      await (await import("./on-change.js")).runOnChange(command, folder, { ...report, changed }, signal);
      return commits;
    };
    onWork?.({ stage: "on_change" }, true);
    this.work = new Background(run().finally(() => onWork?.({ stage: "on_change" }, false)));
  }

  /** If the command has ended. A table that changed again while it ran stays on the list. */
  async collect(state: StateStore): Promise<void> {
    const { work } = this;
    if (!work?.result) return;
    this.work = undefined;
    try {
      const commits = await work.value();
      state.markDelivered([...commits.keys()].filter((name) => commits.get(name) === state.table(name)?.delta.commit));
      await state.save();
      this.#schedule.succeeded(this.#now(), this);
    } catch (error) {
      this.#schedule.failed(this.#now(), this, asPg2DeltaError(error));
    }
  }
}
