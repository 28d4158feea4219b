import type { Config } from "../config/schema.js";
import type { Runtime } from "../runtime.js";
import type { SyncOptions } from "../sync/coordinator.js";
import { formatDuration } from "../units.js";
import type { Alert } from "./report.js";

type Stage = Parameters<NonNullable<SyncOptions["onStage"]>>[0];

/** Notices a run, or its `on_change`, that has made no progress for `alerts.stalled_after`. It stops neither. */
export class StallTimer {
  /** While the run is stalled. */
  alert: Alert | undefined;
  readonly #config: Config;
  readonly #onChange: () => void;
  #timer: NodeJS.Timeout | undefined;

  /** `onChange` is called when a stall begins, and when it ends. */
  constructor(config: Config, onChange: () => void) {
    this.#config = config;
    this.#onChange = onChange;
  }

  /** The options by which a run tells this timer of its progress. */
  hooks({ onProgress }: Runtime): Pick<SyncOptions, "onProgress" | "onStage"> {
    return {
      onStage: (stage) => this.#start(stage),
      onProgress: (progress) => {
        this.#start("tables");
        onProgress?.(progress);
      },
    };
  }

  stop(): void {
    clearTimeout(this.#timer);
    if (!this.alert) return;
    this.alert = undefined;
    this.#onChange();
  }

  #start(stage: Stage): void {
    this.stop();
    const stall = (): void => {
      this.alert = stallAlert(this.#config, stage);
      this.#onChange();
    };
    this.#timer = setTimeout(stall, Math.min(2 ** 31 - 1, this.#config.alerts.stalled_after.ms)).unref();
  }
}

function stallAlert({ source, alerts }: Config, stage: Stage): Alert {
  const limit = formatDuration(alerts.stalled_after.ms);
  const [message, advice] =
    stage === "on_change"
      ? [
          `on_change has been running for over ${limit}, and no sync starts until it ends`,
          "End the command if it hangs.",
        ]
      : [
          `the sync has made no progress for ${limit}`,
          "See what its sessions wait for in pg_stat_activity, and check the lake's storage.",
        ];
  const remedy = `${advice} If this much time is usual, raise alerts.stalled_after.`;
  return { kind: "stalled_run", subject: source.slot, message, remedy };
}
