import { type Pg2DeltaError, redact } from "../../errors.js";
import type { Logger } from "../../runtime.js";
import { note, paint, printable, STDERR } from "./terminal.js";

export interface ReportingOptions {
  verbose?: boolean;
  quiet?: boolean;
  logJson?: boolean;
}

export async function createLogger({ verbose, quiet, logJson }: ReportingOptions): Promise<Logger> {
  if (logJson) {
    const { default: pino } = await import("pino");
    const level = verbose ? "debug" : quiet ? "warn" : "info";
    const logger = pino({ level }, pino.destination({ fd: STDERR, sync: true }));
    return {
      debug: (message) => logger.debug(redact(message)),
      info: (message) => logger.info(redact(message)),
      warn: (message) => logger.warn(redact(message)),
    };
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
