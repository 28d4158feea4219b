import type { Command } from "commander";
import { action, examples, formatCount, formatTable, paint, printable } from "pg2delta/kit";
import type { ActFilter, IdRange, ListedAct } from "../../acts/list.js";
import { clip } from "../../text.js";
import { actFilterOptions, actIds, positive } from "../common/arguments.js";
import { withCouncilDatabase } from "../common/session.js";

export function registerActs(program: Command): void {
  const command = program
    .command("acts")
    .description("list the acts that await classification, or show some in full")
    .argument("[ids]", "show these acts with their text: 312, or 312,315-320", actIds);
  actFilterOptions(command)
    .option("--limit <count>", "list at most this many (default: 100; with --json, all)", positive)
    .addHelpText(
      "after",
      examples(
        "conselhos acts --council CMN",
        'conselhos acts --all --search "regimento interno"',
        "conselhos acts 312",
      ),
    );
  action<ActFilter>(command, async ({ options, runtime, show }) => {
    const { idsIn, listActs, readableText } = await import("../../acts/list.js");
    const ids: IdRange[] | undefined = command.processedArgs[0];
    const { total, acts } = await withCouncilDatabase(runtime, async (connection) =>
      listActs(
        connection,
        ids ? { ids: await idsIn(connection, ids) } : { limit: options.json ? undefined : 100, ...options },
      ),
    );
    const inFull = (): string => acts.map((act) => renderAct(act, readableText(act))).join("\n\n");
    show({ total, acts }, () => (ids ? inFull() : renderList(total, acts, options)));
    return 0;
  });
}

function renderList(total: number, acts: ListedAct[], { all, search }: ActFilter): string {
  if (total === 0 && all) return "No act matches.";
  if (total === 0)
    return search ? "No unclassified act matches; --all searches the others too." : "No act awaits classification.";
  const rows = acts.map(({ id, date, council, version, acts_in_article: held, reference, summary, typology }) => [
    String(id),
    date,
    clip(council, 20),
    ...(all ? [typology ?? "-"] : []),
    clip(
      `${version > 1 ? `(version ${version}) ` : ""}${held > 1 ? `(${held} acts) ` : ""}${[reference, summary].filter(Boolean).join(": ")}`,
      90,
    ),
  ]);
  return [
    formatTable(["id", "published", "council", ...(all ? ["typology"] : []), "act"], rows),
    ...(total > acts.length ? [`and ${formatCount(total - acts.length)} more; raise --limit to see them`] : []),
    "",
    "Read one with `conselhos acts ID`; classify with `make classificar`, or `conselhos classify ID TYPOLOGY`.",
  ].join("\n");
}

function renderAct(act: ListedAct, text: string): string {
  const standing = act.typology ? `${act.typology}, by ${act.reviewer}` : "unclassified";
  const version = `version ${act.version}${act.current ? "" : ", since replaced"}`;
  const lines = [
    `${act.council}, ${act.date}, ${version}; ${standing}`,
    act.note ? `Note: ${act.note}` : "",
    act.acts_in_article > 1 ? `This article holds ${act.acts_in_article} acts, and counts as one.` : "",
    act.nature === "ATO" ? "" : `${act.nature}${act.original ? ` of act ${act.original}` : ""}`,
    act.url ?? "",
    ...text.split("\n"),
  ].filter(Boolean);
  const heading = printable(`Act ${act.id}: ${act.reference ?? "untitled"}`);
  return [paint("bold", heading), ...lines.map((line) => printable(line))].join("\n");
}
