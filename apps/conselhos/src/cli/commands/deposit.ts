import { join } from "node:path";
import type { Command } from "commander";
import { Pg2DeltaError } from "pg2delta";
import { action, examples, plural } from "pg2delta/kit";
import { withFileErrors } from "../../database/files.js";
import type { Reviewer } from "../../report/deposit.js";
import { lines } from "../common/project.js";
import { withCouncilDatabase } from "../common/session.js";
import { BEHIND, outputName, readLake, type StudyOptions, studyOptions } from "../common/study.js";

export function registerDeposit(program: Command): void {
  const command = program
    .command("deposit")
    .description("write a folder to publish: the report's acts and tables as CSV and Parquet, with a codebook");
  studyOptions(command)
    .option("--reviewers", "include the reviewers' names")
    .option("--output <folder>", "the folder to write (default: a new one in data/depositos/)")
    .addHelpText("after", examples("conselhos deposit --exclude CMN,CONFAZ --year 2019-2026"));
  action<StudyOptions & { reviewers?: boolean; output?: string }>(command, async ({ options, runtime, show }) => {
    const { hideNames, writeDeposit } = await import("../../report/deposit.js");
    const { buildReport } = await import("../../report/report.js");
    const { sources, settings } = await readLake(options, runtime);
    if (settings.behind) {
      throw new Pg2DeltaError("USAGE", BEHIND, {
        remedy: "Run `make cdc` first, or name the version to deposit with --lake-version; with make, VERSAO=.",
      });
    }
    // The names are not in the lake.
    const reviewers = await withCouncilDatabase(runtime, (connection) =>
      connection.query<Reviewer & { tipo: string }>("select id, nome, tipo from revisor"),
    );
    const people = reviewers.filter(({ tipo }) => tipo === "HUMANO");
    if (!options.reviewers && hideNames(sources, people)) {
      runtime.logger.warn(
        "your variables hold reviewers' names, which became numbers such as #1; --reviewers keeps them",
      );
    }
    const study = buildReport(sources, settings);
    const { report } = study;
    const folder =
      options.output ??
      join("data", "depositos", outputName(options.reviewers ? "deposito-com-nomes" : "deposito", report));
    const files = await withFileErrors(() =>
      writeDeposit(folder, study, sources.atos.table, options.reviewers ? reviewers : undefined),
    );
    const { acts, version } = report;
    show({ folder, files, acts, version, command: report.command }, () =>
      lines(
        `Wrote ${plural(acts, "act")}, from version ${version} of the lake, to ${folder}`,
        `Reviewers' names are ${options.reviewers ? "in it" : "left out"}. Its codebook.md explains each file.`,
      ),
    );
    return 0;
  });
}
