// What `report` and `deposit` share: the flags that choose acts and versions, and reading them from the lake.
import { type Command, InvalidArgumentError } from "commander";
import type { Config, Runtime } from "pg2delta";
import { collect, hasCode, MINUTE, messageOf } from "pg2delta/kit";
import type { Report, ReportOptions } from "../../report/report.js";
import type { Sources, Versions } from "../../report/sources.js";
import { sha256 } from "../../text.js";
import { day, origin, positive, range, wholeNumber } from "./arguments.js";
import { demoWarning, withCouncilDatabase } from "./session.js";

export interface StudyOptions
  extends Versions,
    Partial<Pick<ReportOptions, "asOf" | "exclude" | "origin" | "silentAfter">> {
  council?: string[];
  year?: ReportOptions["years"];
}

export const BEHIND = "the database has changes that the lake lacks";

export function studyOptions(command: Command): Command {
  const version = (text: string): number | "none" => (text === "none" ? text : wholeNumber(text));
  return command
    .option("--council <councils>", "only these, by acronym, name or id: CNAS,CONAMA", collect)
    .option("--exclude <councils>", "leave these out", collect)
    .option("--year <years>", "only this year, or these: 2003-2010", years)
    .option("--origin <origin>", "only acts from the DOU, or from a PLANILHA", origin)
    .option("--silent-after <months>", "how many recent months with no act are silence (default: 6)", months)
    .option("--lake-version <version>", "read an earlier version of the lake's acts", wholeNumber)
    .option(
      "--coverage-version <version>",
      "of the lake's ingested days, or none (default: as it was for those acts)",
      version,
    )
    .option("--councils-version <version>", "of the lake's councils, or none (default: likewise)", version)
    .option("--as-of <day>", "count silence up to this day (default: today, or the day of --lake-version)", day);
}

export async function readLake(
  options: StudyOptions,
  runtime: Runtime,
): Promise<{ sources: Sources; settings: ReportOptions }> {
  const { loadPipeline } = await import("../../report/lake.js");
  const { readSources } = await import("../../report/sources.js");
  const { logger } = runtime;
  const config = await loadPipeline(process.cwd());
  const sources = await readSources(config, options);
  const isEarlier = options.lakeVersion !== undefined;
  const instant = isEarlier ? new Date((await sources.atos.table.history({ limit: 1 }))[0].timestamp) : new Date();
  const behind = !isEarlier && (await checkLake(config, sources, runtime));
  const isWhole = sources.edicoes.table && sources.conselhos.table && sources.atos.rows.every((act) => act.natureza);
  if (!isWhole && !behind) {
    logger?.warn(
      "this version of the lake does not tell corrections from decisions, or what awaits review; see Upgrading in apps/conselhos/README.md",
    );
  }
  const synthetic = sources.atos.rows.filter(({ sintetico }) => sintetico).length;
  if (synthetic > 0) logger?.warn(demoWarning("lake", synthetic));
  const asOf = options.asOf ?? localDay(instant);
  return { sources, settings: { ...options, councils: options.council, years: options.year, asOf, behind, logger } };
}

/** It follows from the command, so only the same figures are ever replaced. */
export function outputName(prefix: string, { version, as_of, command }: Report): string {
  return `${prefix}-v${version}-${as_of}-${sha256(command).slice(0, 6)}`;
}

/** Whether the lake is behind. One who has only the lake still gets a report. */
async function checkLake(config: Config, sources: Sources, runtime: Runtime): Promise<boolean> {
  const { isBehind } = await import("../../report/sources.js");
  return withCouncilDatabase(runtime, (connection) => isBehind(connection, config, sources)).catch((error) => {
    if (hasCode(error, "ABORTED")) throw error;
    runtime.logger?.warn(`cannot tell whether the lake is current: ${messageOf(error)}`);
    return false;
  });
}

function months(text: string): number {
  if (positive(text) > 1200) throw new InvalidArgumentError("Expected at most 1200 months.");
  return positive(text);
}

function years(text: string): [number, number] {
  const [first, last] = range(text);
  if (first < 1900 || last > 2999) throw new InvalidArgumentError("Expected a year, or a range such as 2003-2010.");
  return [first, last];
}

function localDay(instant: Date): string {
  return new Date(instant.getTime() - instant.getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);
}
