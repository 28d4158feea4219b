/** The flags by which a command finds its pipeline. */
import type { Command } from "commander";
import type { Selection } from "../../commands/no-file.js";
import { defineConfig, loadConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";

export interface PipelineFlags {
  config?: string;
  source?: string;
  lake?: string;
}

/** Adds a command that finds its pipeline in a file, or by --source and --lake. */
export function pipelineCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option("-c, --config <file>", "the configuration (default: pg2delta.yaml)")
    .option("--source <url>", "with no file: the database")
    .option("--lake <location>", "with no file: the lake's folder, or an s3://, az:// or abfss:// URL");
}

export async function configFrom({ config, source, lake }: PipelineFlags): Promise<Config> {
  if (source === undefined && lake === undefined) return loadConfig(config ?? "pg2delta.yaml");
  if (config !== undefined || lake === undefined) {
    throw new Pg2DeltaError("USAGE", config ? "--config excludes --source and --lake" : "--source needs --lake", {
      remedy: "Pass --config FILE, or --source URL --lake DIR.",
    });
  }
  return defineConfig({ source: { url: source }, lake }, process.cwd(), "the command line");
}

/** As `configFrom`. With no file, the tables are those selected, or else those that the lake already mirrors. */
export async function pipelineFrom(
  options: PipelineFlags,
  runtime: Runtime,
  selection?: Selection & { mayBeEmpty?: boolean },
): Promise<Config> {
  const config = await configFrom(options);
  if (options.lake === undefined) return config;
  return (await import("../../commands/no-file.js")).withSelection(config, selection, runtime);
}
