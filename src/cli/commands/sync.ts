import { type Command, Option } from "commander";
import { Pg2DeltaError } from "../../errors.js";
import type { Address } from "../../health/export/server.js";
import { SyncError, type SyncReport } from "../../pipeline/report.js";
import { address, collect, period } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { renderSync } from "../render/sync.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  full?: boolean;
  table?: string[];
  schema?: string[];
  where?: string;
  allowDeletes?: boolean;
  adopt?: boolean;
  watch?: boolean;
  poll?: number;
  interval?: number;
  listen?: Address;
}

export function registerSync(program: Command): void {
  const command = pipelineCommand(program, "sync")
    .description("bring the lake's tables up to date with Postgres")
    .option("--full", "compare every row with the lake's real values")
    .option(
      "--table <name>",
      "with --full or --allow-deletes: only this table; with no file: mirror this table (repeatable)",
      collect,
    )
    .option("--where <condition>", "with --full: only the rows that meet this SQL condition")
    .option("--schema <name>", "with no file: mirror every table of this schema (repeatable)", collect)
    .option("--allow-deletes", "let this run delete more rows than max_deleted")
    .option("--adopt", "take over tables that this pipeline did not create, overwriting their rows")
    .addOption(
      new Option("--watch", "keep running, and sync whenever something is committed").conflicts([
        "full",
        "where",
        "allowDeletes",
      ]),
    )
    .option("--poll <duration>", "with --watch: how often to look for commits when quiet (default: 200ms)", period)
    .option("--interval <duration>", "with --watch: how often to sync every table regardless (default: 1min)", period)
    .option("--listen <[host:]port>", "with --watch: serve /metrics and /healthz (default host: 127.0.0.1)", address)
    .addHelpText(
      "after",
      examples(
        "pg2delta sync",
        "pg2delta sync --source $DATABASE_URL --lake lake --schema public",
        "pg2delta sync --watch --listen 9187",
        'pg2delta sync --full --table orders --where "year between 2023 and 2024"',
      ),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { full, where, allowDeletes, adopt, schema: schemas, table: tables } = options;
    const noFile = options.lake !== undefined;
    checkFlags(options);
    const config = await pipelineFrom(options, runtime, { schemas, tables, mayBeEmpty: options.watch });
    if (options.watch) {
      const [{ watch }, { watchLog }] = await Promise.all([
        import("../../commands/watch.js"),
        import("../render/watch.js"),
      ]);
      await watch(config, {
        ...runtime,
        adopt,
        pollMs: options.poll,
        intervalMs: options.interval,
        listen: options.listen,
        onListening: (url) => runtime.logger.info(`Serving ${url}/metrics and ${url}/healthz`),
        onRun: watchLog(options, runtime.logger),
      });
      return 0;
    }
    const render = (report: SyncReport): string => renderSync(report, options);
    const { sync } = await import("../../commands/sync.js");
    try {
      show(
        await sync(config, { ...runtime, full, where, allowDeletes, adopt, tables: noFile ? undefined : tables }),
        render,
      );
    } catch (error) {
      if (error instanceof SyncError) show(error.report, render);
      throw error;
    }
    return 0;
  });
}

function checkFlags(options: Flags): void {
  const refuse = (message: string, remedy: string): never => {
    throw new Pg2DeltaError("USAGE", message, { remedy });
  };
  const hasFile = options.lake === undefined;
  if (options.schema && hasFile) {
    refuse(
      "--schema goes with --source and --lake",
      "Pass those too, or write a configuration with `pg2delta init --discover --schema`.",
    );
  }
  if (options.watch && options.table && hasFile) {
    refuse("--watch takes every table of the configuration, since they share the slot", "Leave out --table.");
  }
  for (const flag of ["poll", "interval", "listen"] as const) {
    if (options[flag] && !options.watch) refuse(`--${flag} goes with --watch`, "Add --watch.");
  }
}
