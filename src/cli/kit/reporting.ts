import { isatty } from "node:tty";
import { type Pg2DeltaError, redact } from "../../errors.js";
import type { Logger, Progress } from "../../runtime.js";
import { formatBytes, formatCount, formatDuration, SECOND } from "../../units.js";
import { paint, printable, STDERR, write } from "./terminal.js";

export interface ReportingOptions {
  verbose?: boolean;
  quiet?: boolean;
  logJson?: boolean;
}

let progressShown = false;

function note(text: string): void {
  write(STDERR, `${progressShown ? "\r\x1b[K" : ""}${text}`);
  progressShown = false;
}

export async function createLogger({ verbose, quiet, logJson }: ReportingOptions): Promise<Logger> {
  if (logJson) {
    const { default: pino } = await import("pino");
    const level = verbose ? "debug" : quiet ? "warn" : "info";
    const logger: Logger = pino({ level }, pino.destination({ fd: STDERR, sync: true }));
    return logger;
  }
  const line = (message: string): string => `${printable(redact(message), true)}\n`;
  return {
    debug: (message) => void (verbose && note(paint("dim", line(message), STDERR))),
    info: (message) => void (quiet || note(line(message))),
    warn: (message) => note(`${paint("yellow", "warning:", STDERR)} ${line(message)}`),
  };
}

export function reportError(error: Pg2DeltaError, { verbose, logJson }: ReportingOptions): void {
  if (logJson) {
    const { code, remedy, message: msg } = error;
    note(`${JSON.stringify({ level: 50, time: Date.now(), code, msg, remedy })}\n`);
    return;
  }
  note(`${paint("red", "error:", STDERR)} ${printable(error.message, true)}\n`);
  if (error.remedy) note(`  ${printable(error.remedy, true).replaceAll("\n", "\n  ")}\n`);
  for (let cause: unknown = error; verbose && cause instanceof Error; cause = cause.cause) {
    note(`${printable(redact(cause.stack ?? ""), true)}\n`);
  }
}

/** For a command that went on past the tables that failed. Returns its exit code. */
export function reportFailures(tables: { error?: Pg2DeltaError }[], options: ReportingOptions): number {
  const errors = tables.flatMap(({ error }) => error ?? []);
  for (const error of errors) reportError(error, options);
  return Math.max(0, ...errors.map((error) => error.exitCode));
}

/** One line that is redrawn, with rate and time left. Nothing unless a person is watching, and the work is slow. */
export function createProgressLine({ quiet, logJson }: ReportingOptions): ((progress: Progress) => void) | undefined {
  if (quiet || logJson || !isatty(STDERR)) return undefined;
  let current = { task: "", began: 0, drawn: 0 };
  return ({ task, unit, done, total, finished }) => {
    const now = Date.now();
    if (task !== current.task) current = { task, began: now, drawn: now + 300 };
    if (finished) {
      current.task = "";
      note("");
    }
    if (finished || now - current.drawn < 200) return;
    current.drawn = now;
    const amount = (count: number): string => (unit === "bytes" ? formatBytes(count) : `${formatCount(count)} rows`);
    const rate = done / (now - current.began);
    const left =
      total && total > done && rate > 0
        ? `, ${Math.floor((100 * done) / total)}%, about ${formatDuration(Math.max(SECOND, (total - done) / rate))} left`
        : "";
    note(`${printable(task)}: ${amount(done)}, ${amount(rate * SECOND)}/s${left}`.slice(0, process.stderr.columns - 1));
    progressShown = true;
  };
}
