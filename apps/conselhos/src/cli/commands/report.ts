import { join } from "node:path";
import type { Command } from "commander";
import { action, examples, formatCount, formatTable, plural, writeAtomically } from "pg2delta/kit";
import { withFileErrors } from "../../database/files.js";
import { downloadCommands } from "../../report/coverage.js";
import type { Report, Study } from "../../report/report.js";
import { clip } from "../../text.js";
import { lines } from "../common/project.js";
import { BEHIND, outputName, readLake, type StudyOptions, studyOptions } from "../common/study.js";

export function registerReport(program: Command): void {
  const command = program
    .command("report")
    .description("count the lake's acts, tell which councils have gone silent, and write an xlsx, a page and a CSV");
  studyOptions(command)
    .option("--output <folder>", "where to write the files", join("data", "relatorios"))
    .option("--no-files", "only print")
    .addHelpText(
      "after",
      examples("conselhos report --exclude CMN,CONFAZ --year 2019-2026", "conselhos report --lake-version 7"),
    );
  action<StudyOptions & { output: string; files: boolean }>(command, async ({ options, runtime, show }) => {
    const { buildReport } = await import("../../report/report.js");
    const { sources, settings } = await readLake(options, runtime);
    const study = buildReport(sources, settings);
    const files = options.files ? await writeFiles(study, options.output) : [];
    show({ ...study.report, files }, () => render(study.report, files));
    if (study.report.behind) runtime.logger.warn(`${BEHIND}, so this report is out of date; run \`make cdc\` first`);
    return 0;
  });
}

async function writeFiles(study: Study, folder: string): Promise<string[]> {
  const { reportPage } = await import("../../report/page.js");
  const { byCouncil } = await import("../../report/tables.js");
  const { reportWorkbook } = await import("../../report/workbook.js");
  const { csvText } = await import("../../sheet/write.js");
  const { columns, rows } = byCouncil(study.report, { total: true });
  const stem = join(folder, outputName("relatorio", study.report));
  const contents = {
    [`${stem}.xlsx`]: await reportWorkbook(study),
    [`${stem}.html`]: reportPage(study.report),
    // Excel takes a file for UTF-8 only by this mark.
    [`${stem}.csv`]: [
      "\uFEFF",
      ...csvText(
        columns.map(({ header }) => header),
        rows,
      ),
    ].join(""),
  };
  for (const [file, content] of Object.entries(contents)) {
    await withFileErrors(() => writeAtomically(file, (handle) => handle.writeFile(content)));
  }
  return Object.keys(contents);
}

function render(report: Report, files: string[]): string {
  const { version, acts, several_acts, summaries, corrections, typologies, months, to_download, command } = report;
  const councils = report.councils.filter(({ last_act, acts }) => last_act || acts > 0);
  const idle = report.councils.length - councils.length;
  const awaited = report.councils.filter(({ status, awaiting_review }) => status === "unknown" && awaiting_review > 0);
  const covered = months.filter(({ status }) => status === "complete").length;
  const footer = lines(
    `${plural(acts, "act")} of ${plural(councils.length, "council")}, in version ${version} of the lake.`,
    idle > 0 ? `Known councils with no act, which the files list too: ${formatCount(idle)}.` : null,
    summaries > 0 ? `Súmulas, which count as one act each: ${formatCount(summaries)}.` : null,
    corrections > 0 ? `Republications and errata, which are not counted: ${formatCount(corrections)}.` : null,
    several_acts > 0 ? `Articles that hold several acts, and count as one each: ${formatCount(several_acts)}.` : null,
    `The gazette was read whole in ${formatCount(covered)} of ${plural(months.length, "month")}.`,
    ...downloadCommands(to_download).map((each) => `To tell which councils are silent, download: ${each}`),
    ...to_download.map(({ month, status, missing_days }) =>
      status === "partial"
        ? `${month} lacks the ordinary edition of ${missing_days.map((day) => day.slice(8)).join(", ")}.`
        : null,
    ),
    awaited.length > 0
      ? `See \`conselhos review\` for articles that may be by ${awaited.map(({ label }) => label).join("; ")}.`
      : null,
    ...files.map((file) => `Wrote ${file}`),
    `To print it again: ${command}`,
  );
  if (councils.length === 0) return footer;
  const count = (value = 0): string => (value > 0 ? formatCount(value) : "-");
  return [
    formatTable(
      ["council", "year", ...typologies, "unclassified", "total"],
      councils.flatMap(({ label, years }) =>
        years.map((counts) => [
          clip(label, 50),
          String(counts.year),
          ...[...typologies.map((code) => counts.typologies[code]), counts.unclassified, counts.acts].map((n) =>
            count(n),
          ),
        ]),
      ),
    ),
    formatTable(
      ["council", "acts", "last act", "days since", "status", "silent months", "not ingested", "name"],
      councils
        .toSorted((a, b) => (a.last_act ?? "").localeCompare(b.last_act ?? ""))
        .map(({ months_since: since, ...council }) => [
          clip(council.label, 50),
          count(council.acts),
          council.last_act ?? "-",
          formatCount(council.days_since_last_act ?? 0),
          council.status,
          count(since.complete),
          count(since.partial + since.not_ingested),
          council.name ?? "",
        ]),
    ),
    footer,
  ].join("\n\n");
}
