import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { action, collect, examples, formatCount, formatTable, MINUTE, plural, writeAtomically } from "pg2delta/kit";
import { withFileErrors } from "../../database/files.js";
import type { LakeAct } from "../../report/acts.js";
import type { Report, ReportOptions } from "../../report/report.js";
import { clip, sha256 } from "../../text.js";
import { day, origin, positive, range, wholeNumber } from "../common/arguments.js";
import { lines } from "../common/project.js";
import { demoWarning } from "../common/session.js";

interface Options extends Partial<Pick<ReportOptions, "asOf" | "exclude" | "origin" | "silentAfter">> {
  council?: string[];
  year?: ReportOptions["years"];
  lakeVersion?: number;
  coverageVersion?: number | "none";
  output: string;
  files: boolean;
}

export function registerReport(program: Command): void {
  const command = program
    .command("report")
    .description("count the lake's acts, tell which councils have gone silent, and write an xlsx and a page")
    .option("--council <councils>", "only these, by acronym, name or id: CNAS,CONAMA", collect)
    .option("--exclude <councils>", "leave these out", collect)
    .option("--year <years>", "only this year, or these: 2003-2010", years)
    .option("--origin <origin>", "only acts from the DOU, or from a PLANILHA", origin)
    .option("--silent-after <months>", "how many ingested months with no act are silence (default: 6)", positive)
    .option("--lake-version <version>", "read an earlier version of the lake's acts", wholeNumber)
    .option(
      "--coverage-version <version>",
      "of the lake's ingested days, or none (default: as it was for that version of the acts)",
      (text) => (text === "none" ? text : wholeNumber(text)),
    )
    .option("--as-of <day>", "count silence up to this day (default: today, or the day of --lake-version)", day)
    .option("--output <folder>", "where to write the xlsx and the page", join("data", "relatorios"))
    .option("--no-files", "only print")
    .addHelpText(
      "after",
      examples("conselhos report --exclude CMN,CONFAZ --year 2019-2026", "conselhos report --lake-version 7"),
    );
  action<Options>(command, async ({ options, runtime: { logger }, show }) => {
    const { editionsBeside, readEditions } = await import("../../report/coverage.js");
    const { loadPipeline, openActs } = await import("../../report/lake.js");
    const { buildReport } = await import("../../report/report.js");
    const { lakeVersion, coverageVersion } = options;
    const config = await loadPipeline(process.cwd());
    const table = await openActs(config, lakeVersion);
    const isEarlier = lakeVersion !== undefined;
    const editions = await (isEarlier && coverageVersion === undefined
      ? editionsBeside(config, table)
      : readEditions(config, coverageVersion));
    const asOf =
      options.asOf ?? localDay(isEarlier ? new Date((await table.history({ limit: 1 }))[0].timestamp) : new Date());
    const given = { ...options, councils: options.council, years: options.year, asOf, editions, logger };
    const { report, acts } = await buildReport(table, given);
    const files = options.files ? await writeFiles(report, acts, options.output) : [];
    show({ ...report, files }, () => render(report, files));
    if (report.synthetic > 0) logger.warn(demoWarning("lake", report.synthetic));
    if (editions.version === null && !isEarlier) {
      logger.warn(
        "the lake has no table edicoes, so only days with acts count as ingested; see Upgrading in apps/conselhos/README.md",
      );
    }
    return 0;
  });
}

function years(text: string): [number, number] {
  const [first, last] = range(text);
  if (first < 1900 || last > 2999) throw new InvalidArgumentError("Expected a year, or a range such as 2003-2010.");
  return [first, last];
}

function localDay(instant: Date): string {
  return new Date(instant.getTime() - instant.getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);
}

/** The name follows from the command, so only the same report is ever replaced. */
async function writeFiles(report: Report, acts: LakeAct[], folder: string): Promise<string[]> {
  const { reportPage } = await import("../../report/page.js");
  const { reportWorkbook } = await import("../../report/workbook.js");
  const stem = join(folder, `relatorio-v${report.version}-${report.as_of}-${sha256(report.command).slice(0, 6)}`);
  const contents = { [`${stem}.xlsx`]: await reportWorkbook(report, acts), [`${stem}.html`]: reportPage(report) };
  for (const [file, content] of Object.entries(contents)) {
    await withFileErrors(() => writeAtomically(file, (handle) => handle.writeFile(content)));
  }
  return Object.keys(contents);
}

function render({ version, acts, several_acts, councils, typologies, command }: Report, files: string[]): string {
  const footer = lines(
    `${plural(acts, "act")} of ${plural(councils.length, "council")}, in version ${version} of the lake.`,
    several_acts > 0 ? `Articles that hold several acts, and count as one each: ${formatCount(several_acts)}.` : null,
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
        .toSorted((a, b) => b.days_since_last_act - a.days_since_last_act)
        .map(({ months_since: since, ...council }) => [
          clip(council.label, 50),
          count(council.acts),
          council.last_act,
          formatCount(council.days_since_last_act),
          council.status,
          count(since.complete),
          count(since.partial + since.not_ingested),
          council.name ?? "",
        ]),
    ),
    footer,
  ].join("\n\n");
}
