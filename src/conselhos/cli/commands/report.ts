import type { Command } from "commander";
import { action } from "../../../cli/kit/program.js";
import { formatTable } from "../../../cli/kit/terminal.js";
import { formatCount, MINUTE, plural } from "../../../units.js";
import { TYPOLOGIES } from "../../model.js";
import type { CouncilReport, Report } from "../../report/report.js";
import { clip, demoWarning } from "../common/session.js";

export function registerReport(program: Command): void {
  const command = program
    .command("report")
    .description("count the lake's acts by council, year and typology, and show each council's last act");
  action(command, async ({ runtime, show }) => {
    const { loadPipeline, openActs } = await import("../../report/lake.js");
    const { buildReport } = await import("../../report/report.js");
    const localToday = new Date(Date.now() - new Date().getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);
    const report = await buildReport(await openActs(await loadPipeline(process.cwd())), localToday);
    show(report, render);
    if (report.synthetic > 0) runtime.logger.warn(demoWarning("lake", report.synthetic));
    return 0;
  });
}

function render({ version, acts, councils }: Report): string {
  const footer = `${plural(acts, "act")} of ${plural(councils.length, "council")}, in version ${version} of the lake.`;
  if (acts === 0) return footer;
  const label = ({ id, acronym, name }: CouncilReport): string =>
    acronym && councils.filter((other) => other.acronym === acronym).length === 1
      ? acronym
      : clip(name ?? `id ${id}`, 50);
  const years = councils.flatMap((council) => council.years.map((counts) => ({ council, ...counts })));
  // The database may have gained typologies of the researcher's own.
  const codes = [...new Set([...TYPOLOGIES, ...years.flatMap(({ typologies }) => Object.keys(typologies))])];
  const count = (value = 0): string => (value > 0 ? formatCount(value) : "-");
  return [
    formatTable(
      ["council", "year", ...codes, "unclassified", "total"],
      years.map(({ council, year, typologies, unclassified, acts }) => [
        label(council),
        String(year),
        ...[...codes.map((code) => typologies[code]), unclassified, acts].map((value) => count(value)),
      ]),
    ),
    formatTable(
      ["council", "acts", "last act", "days since", "name"],
      councils
        .toSorted((a, b) => b.days_since_last_act - a.days_since_last_act)
        .map((council) => [
          label(council),
          count(council.acts),
          council.last_act,
          formatCount(council.days_since_last_act),
          council.name ?? "",
        ]),
    ),
    footer,
  ].join("\n\n");
}
