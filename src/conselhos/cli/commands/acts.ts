import { type Command, InvalidArgumentError } from "commander";
import { action, examples } from "../../../cli/kit/program.js";
import { formatTable, paint, printable } from "../../../cli/kit/terminal.js";
import { formatCount } from "../../../units.js";
import type { ActFilter, ListedAct } from "../../acts/classify.js";
import { plainText } from "../../html.js";
import { actIds, clip, wholeNumber, withCouncilDatabase } from "../common/session.js";

export function registerActs(program: Command): void {
  const command = program
    .command("acts")
    .description("list the acts that await classification, or show some in full")
    .argument("[ids]", "show these acts with their text: 312, or 312,315", actIds)
    .option("--council <council>", "only this council's, by acronym, name or id")
    .option("--year <year>", "only those published in this year", wholeNumber)
    .option("--all", "classified acts too")
    .option("--limit <count>", "list at most this many (default: 100; with --json, all)", positive)
    .addHelpText("after", examples("conselhos acts --council CMN", "conselhos acts 312"));
  action<ActFilter>(command, async ({ options, runtime, show }) => {
    const { listActs } = await import("../../acts/classify.js");
    const ids: number[] | undefined = command.processedArgs[0];
    const filter = ids ? { ids } : { limit: options.json ? undefined : 100, ...options };
    const { total, acts } = await withCouncilDatabase(runtime, (connection) => listActs(connection, filter));
    show({ total, acts }, () => (ids ? acts.map(renderAct).join("\n\n") : renderList(total, acts, options.all)));
    return 0;
  });
}

function positive(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError("Expected 1 or more.");
  return wholeNumber(text);
}

function renderList(total: number, acts: ListedAct[], all = false): string {
  if (total === 0) return all ? "No act matches." : "No act awaits classification.";
  const rows = acts.map(({ id, date, council, version, reference, summary, typology }) => [
    String(id),
    date,
    clip(council, 20),
    ...(all ? [typology ?? "-"] : []),
    clip(`${version > 1 ? `(version ${version}) ` : ""}${[reference, summary].filter(Boolean).join(": ")}`, 90),
  ]);
  return [
    formatTable(["id", "published", "council", ...(all ? ["typology"] : []), "act"], rows),
    ...(total > acts.length ? [`and ${formatCount(total - acts.length)} more; raise --limit to see them`] : []),
    "",
    "Read one with `conselhos acts ID`; classify it with `conselhos classify ID TYPOLOGY --reviewer NAME`.",
  ].join("\n");
}

function renderAct(act: ListedAct): string {
  const standing = act.typology ? `${act.typology}, by ${act.reviewer}` : "unclassified";
  const version = `version ${act.version}${act.current ? "" : ", since replaced"}`;
  const paragraphs = plainText(act.content ?? act.summary ?? "").split("\n");
  const lines = [`${act.council}, ${act.date}, ${version}; ${standing}`, act.url ?? "", ...paragraphs].filter(Boolean);
  const heading = printable(`Act ${act.id}: ${act.reference ?? "untitled"}`);
  return [paint("bold", heading), ...lines.map((line) => printable(line))].join("\n");
}
