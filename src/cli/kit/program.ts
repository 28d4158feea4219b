/** What every command-line program here shares: common flags, signals, error output and exit codes. */
import { readFileSync } from "node:fs";
import { type Command, CommanderError } from "commander";
import { asPg2DeltaError, Pg2DeltaError, redact } from "../../errors.js";
import type { Logger, Runtime } from "../../runtime.js";
import { createProgress } from "./progress.js";
import { createLogger, type ReportingOptions, reportError } from "./reporting.js";
import { note, print, printable, printJson, STDOUT, write } from "./terminal.js";

const USAGE_REMEDY = "Add --help for usage.";

export interface CommonOptions extends ReportingOptions {
  json?: boolean;
}

export interface Invocation<Options> {
  args: string[];
  options: Options & CommonOptions;
  /** Its signal fires on Ctrl-C, SIGTERM and SIGHUP. */
  runtime: Runtime & { logger: Logger; signal: AbortSignal };
  /** Prints the result: as JSON under --json, else as `render` formats it, unless --quiet. */
  show<Result>(result: Result, render: (result: Result) => string): void;
}

/** Gives `command` the flags that all share, and runs `work`, which may return an exit code. */
export function action<Options>(
  command: Command,
  work: (invocation: Invocation<Options>) => Promise<number | undefined>,
): Command {
  return command
    .option("--json", "print the result as JSON")
    .option("-q, --quiet", "print only warnings and errors")
    .option("-v, --verbose", "print each step, and stack traces")
    .option("--log-json", "write logs as JSON lines")
    .action(async () => {
      const options = command.opts() as Options & CommonOptions;
      let shown = false;
      const show: Invocation<Options>["show"] = (result, render) => {
        shown = true;
        if (options.json) printJson(result);
        else if (!options.quiet) print(render(result));
      };
      try {
        const logger = await createLogger(options);
        const runtime = { logger, signal: interruption(), onProgress: createProgress(options, logger) };
        process.exitCode = (await work({ args: command.args, options, runtime, show })) ?? 0;
      } catch (thrown) {
        const error = asPg2DeltaError(thrown);
        reportError(error, options);
        if (options.json && !shown) printJson({ error });
        process.exitCode = error.exitCode;
      }
    });
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

/** Parses the command line and runs it. `register` adds the commands. */
export async function runProgram(program: Command, register: (program: Command) => void): Promise<void> {
  program
    .exitOverride()
    .configureOutput({
      writeOut: (text) => write(STDOUT, text),
      writeErr: note,
      // A mistyped flag is quoted with its value, which may be a URL.
      outputError: (text) => note(printable(redact(text), true)),
    })
    .showHelpAfterError(USAGE_REMEDY)
    .enablePositionalOptions()
    .option("-V, --version", "print the version")
    .on("option:version", () => {
      print(JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")).version);
      throw new CommanderError(0, "commander.version", "");
    });
  register(program);
  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? 0 : 2;
    if (error.exitCode !== 0 && process.argv.includes("--json")) {
      printJson({ error: new Pg2DeltaError("USAGE", error.message.replace(/^error: /, ""), { remedy: USAGE_REMEDY }) });
    }
  }
}

/** The first signal asks for a clean stop; a second one ends the process, which is safe too. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.once(name, () => controller.abort());
  return controller.signal;
}
