import type { Config } from "../config/schema.js";
import type { TurnOptions } from "../pipeline/pipeline.js";
import type { OnWork } from "../pipeline/table.js";
import type { Runtime } from "../runtime.js";
import { formatDuration } from "../units.js";
import type { Alert } from "./report.js";

type Work = Parameters<OnWork>[0];

/** Notices a turn, a job or `on_change` that has made no progress for `alerts.stalled_after`. It stops none of them. */
export class StallTimer {
  readonly #config: Config;
  readonly #onChange: () => void;
  /** By stage and table. */
  readonly #running = new Map<string, { timer: NodeJS.Timeout; alert?: Alert }>();

  /** `onChange` is called when a stall begins, and when it ends. */
  constructor(config: Config, onChange: () => void) {
    this.#config = config;
    this.#onChange = onChange;
  }

  /** While any of them is stalled. */
  get alert(): Alert | undefined {
    return [...this.#running.values()].find(({ alert }) => alert)?.alert;
  }

  /** The options by which a pipeline tells this timer of its progress. */
  hooks({ onProgress }: Runtime): Pick<TurnOptions, "onProgress" | "onWork"> {
    return {
      onWork: (work, isRunning) => (isRunning ? this.#start(work) : this.#end(idOf(work))),
      onProgress: (progress) => {
        const job = { stage: "tables", table: progress.task } as const;
        const work = this.#running.has(idOf(job)) ? job : ({ stage: "tables" } as const);
        if (this.#running.has(idOf(work))) this.#start(work);
        onProgress?.(progress);
      },
    };
  }

  stop(): void {
    for (const id of [...this.#running.keys()]) this.#end(id);
  }

  #start(work: Work): void {
    const id = idOf(work);
    const known = this.#running.get(id);
    clearTimeout(known?.timer);
    const stall = (): void => {
      this.#running.set(id, { timer, alert: stallAlert(this.#config, work.stage) });
      this.#onChange();
    };
    const timer = setTimeout(stall, Math.min(2 ** 31 - 1, this.#config.alerts.stalled_after.ms)).unref();
    this.#running.set(id, { timer });
    if (known?.alert) this.#onChange();
  }

  #end(id: string): void {
    const known = this.#running.get(id);
    clearTimeout(known?.timer);
    this.#running.delete(id);
    if (known?.alert) this.#onChange();
  }
}

function idOf({ stage, table = "" }: Work): string {
  return `${stage} ${table}`;
}

function stallAlert({ source, alerts }: Config, stage: Work["stage"]): Alert {
  const limit = formatDuration(alerts.stalled_after.ms);
  const [message, advice] =
    stage === "on_change"
      ? [
          `on_change has been running for over ${limit}, and cannot run for later changes until it ends`,
          "End the command if it hangs.",
        ]
      : [
          `the sync has made no progress for ${limit}`,
          "See what its sessions wait for in pg_stat_activity, and check the lake's storage.",
        ];
  const remedy = `${advice} If this much time is usual, raise alerts.stalled_after.`;
  return { kind: "stalled_run", subject: source.slot, message, remedy };
}
