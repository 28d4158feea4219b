import { isatty } from "node:tty";
import type { Logger, Progress, Runtime } from "../../runtime.js";
import { formatBytes, formatCount, formatDuration, SECOND } from "../../units.js";
import type { ReportingOptions } from "./reporting.js";
import { displayWidth, note, printable, STDERR, showTransient } from "./terminal.js";

/** Work that ends sooner than this shows no progress. */
const FIRST_DRAW_MS = 500;
const REDRAW_MS = 200;
const FIRST_LOG_MS = 5 * SECOND;
const LOG_EVERY_MS = 15 * SECOND;

interface Task extends Progress {
  began: number;
}

/** The tasks under way, oldest first. Several tables may report at once, each with its own rate. */
export class RunningTasks {
  readonly #tasks = new Map<string, Task>();

  update(progress: Progress, now: number): void {
    const { task, unit, done, finished } = progress;
    const known = this.#tasks.get(task);
    // A count that goes back, or changes its unit, belongs to a new attempt or a new step.
    const began = known?.unit === unit && known.done <= done ? known.began : now;
    if (finished) this.#tasks.delete(task);
    else this.#tasks.set(task, { ...progress, began });
  }

  /** One phrase for each task that has run for at least `minimumMs`. */
  describe(now: number, minimumMs: number): string[] {
    return [...this.#tasks.values()].filter(({ began }) => now - began >= minimumMs).map((task) => phrase(task, now));
  }
}

/** Shows the rate and the time left of slow work: on a terminal as one line that is redrawn, elsewhere in the log. */
export function createProgress({ quiet, logJson }: ReportingOptions, logger: Logger): Runtime["onProgress"] {
  if (quiet) return undefined;
  return logJson || !isatty(STDERR) ? logProgress(logger) : drawProgress();
}

function logProgress(logger: Logger): (progress: Progress) => void {
  const tasks = new RunningTasks();
  let logged = 0;
  return (progress) => {
    const now = Date.now();
    tasks.update(progress, now);
    const phrases = now - logged < LOG_EVERY_MS ? [] : tasks.describe(now, FIRST_LOG_MS);
    for (const text of phrases) logger.info(text);
    if (phrases.length > 0) logged = now;
  };
}

function drawProgress(): (progress: Progress) => void {
  const tasks = new RunningTasks();
  let drawn = 0;
  return (progress) => {
    const now = Date.now();
    tasks.update(progress, now);
    if (!progress.finished && now - drawn < REDRAW_MS) return;
    drawn = now;
    const phrases = tasks.describe(now, FIRST_DRAW_MS);
    if (phrases.length === 0) note("");
    else showTransient(fitLine(phrases, (process.stderr.columns || 80) - 1));
  };
}

/** As many phrases as fit in `width`, and a count of the rest. */
export function fitLine(phrases: string[], width: number): string {
  const line = (shown: number): string =>
    phrases.slice(0, shown).join(" | ") + (shown < phrases.length ? ` | ${phrases.length - shown} more` : "");
  let shown = phrases.length;
  while (shown > 1 && displayWidth(line(shown)) > width) shown--;
  const characters = Array.from(line(shown));
  while (displayWidth(characters.join("")) > width) characters.pop();
  return characters.join("");
}

function phrase({ task, unit, done, total, began }: Task, now: number): string {
  const amount = (count: number): string => (unit === "bytes" ? formatBytes(count) : `${formatCount(count)} rows`);
  const rate = done / (now - began);
  const left =
    total && total > done && rate > 0
      ? `, ${Math.floor((100 * done) / total)}%, about ${formatDuration(Math.max(SECOND, (total - done) / rate))} left`
      : "";
  return `${printable(task)}: ${amount(done)}, ${amount(rate * SECOND)}/s${left}`;
}
