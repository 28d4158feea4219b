import { isatty } from "node:tty";
import type { Progress } from "../../runtime.js";
import { formatBytes, formatCount, formatDuration, SECOND } from "../../units.js";
import type { ReportingOptions } from "./reporting.js";
import { displayWidth, note, printable, STDERR, showTransient } from "./terminal.js";

/** Work that ends sooner than this shows no progress. */
const FIRST_DRAW_MS = 500;
const REDRAW_MS = 200;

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

/** One line that is redrawn, with rate and time left. It appears only on a terminal, and only for slow work. */
export function createProgressLine({ quiet, logJson }: ReportingOptions): ((progress: Progress) => void) | undefined {
  if (quiet || logJson || !isatty(STDERR)) return undefined;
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
