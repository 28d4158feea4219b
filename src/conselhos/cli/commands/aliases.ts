import type { Command } from "commander";
import { action, examples, type Invocation } from "../../../cli/kit/program.js";
import { formatTable, printable } from "../../../cli/kit/terminal.js";
import type { Connection } from "../../../postgres/connection.js";
import { formatCount, plural } from "../../../units.js";
import type { Decision } from "../../councils/decide.js";
import type { WaitingName } from "../../councils/queue.js";
import { renderPersisted, reportProblems } from "../common/persisted.js";
import { clip, day, wholeNumber, withCouncilDatabase, withRealActs } from "../common/session.js";

const NAME = "a name, or its id in the queue";

const USAGE = [
  "conselhos aliases resolve ID COUNCIL   it is a known council",
  "conselhos aliases new ID               it is a council to collect from now on",
  "conselhos aliases dismiss ID...        it is no council",
];

export function registerAliases(program: Command): void {
  const aliases = program
    .command("aliases")
    .description("list the unknown bodies that wait for a decision, likely councils first")
    .option("--all", "also those that do not sound like councils")
    .addHelpText("after", examples(...USAGE));
  action<{ all?: boolean }>(aliases, async ({ options, runtime, show }) => {
    const { listQueue } = await import("../../councils/queue.js");
    const names = await withCouncilDatabase(runtime, listQueue);
    show({ names }, () => renderQueue(names, options.all));
    return 0;
  });

  const resolve = aliases
    .command("resolve")
    .description("say that a name means a known council, and bring in its acts from data/bronze")
    .argument("<name>", NAME)
    .argument("<council>", "its acronym, name or id, as `conselhos councils` lists them")
    .option("--renamed-on <day>", "it is the council's official name from that day on", day);
  action<{ renamedOn?: string }>(resolve, async (invocation) => {
    const { resolveName } = await import("../../councils/decide.js");
    const { args, options } = invocation;
    return bringIn(invocation, (connection) => resolveName(connection, args[0], args[1], options.renamedOn));
  });

  const create = aliases
    .command("new")
    .description("make a new council of a name, and bring in its acts from data/bronze")
    .argument("<name>", NAME)
    .option("--acronym <acronym>", "its acronym")
    .option("--name <name>", "its official name, if the gazette spells it otherwise")
    .option("--siorg <code>", "its SIORG code", wholeNumber);
  action<{ acronym?: string; name?: string; siorg?: number }>(create, async (invocation) => {
    const { createCouncil } = await import("../../councils/decide.js");
    return bringIn(invocation, (connection) => createCouncil(connection, invocation.args[0], invocation.options));
  });

  const dismiss = aliases
    .command("dismiss")
    .description("take names off the queue; `resolve` or `new` undoes it")
    .argument("<name...>", NAME);
  action(dismiss, async ({ args, runtime, show }) => {
    const { dismissNames } = await import("../../councils/decide.js");
    const dismissed = await withCouncilDatabase(runtime, (connection) =>
      dismissNames(connection, args, runtime.logger),
    );
    show({ dismissed }, () => dismissed.map((name) => `Dismissed: ${printable(name)}`).join("\n"));
    return 0;
  });
}

async function bringIn(
  invocation: Invocation<unknown>,
  decide: (connection: Connection) => Promise<Decision>,
): Promise<number> {
  const { describe } = await import("../../councils/directory.js");
  const { Bronze } = await import("../../dou/bronze.js");
  const { persist } = await import("../../dou/persist.js");
  return withRealActs(invocation.runtime, async (connection) => {
    const { name, council, moved, revisit } = await decide(connection);
    const bronze = new Bronze(process.cwd());
    const paths = revisit.map((file) => bronze.path(file));
    const report = await persist(connection, bronze, paths, invocation.runtime);
    const lines = [
      printable(`"${name}" now means ${describe(council)}.`),
      ...(moved > 0 ? [`Moved ${plural(moved, "act")} to it from another council.`] : []),
      ...(revisit.length > 0 ? renderPersisted(report) : ["No article in data/bronze was waiting on it."]),
    ];
    invocation.show({ name, council, moved, ...report }, () => lines.join("\n"));
    return reportProblems(report, invocation);
  });
}

function renderQueue(names: WaitingName[], all = false): string {
  if (names.length === 0) return "No name waits for a decision.";
  const shown = names.filter(({ likely }, index) => all || likely || index < 20);
  const rows = shown.map(({ id, name, status, articles, category, candidates }) => [
    String(id),
    formatCount(articles),
    status,
    name,
    candidates.length > 0
      ? `${candidates.map((council) => `${council.name} (id ${council.id})`).join(" or ")}?`
      : clip(category === name ? "" : (category?.split("/")[0] ?? "a spreadsheet"), 40),
  ]);
  const hidden = names.length - shown.length;
  return [
    formatTable(["id", "articles", "status", "name", "under, or may be"], rows),
    ...(hidden > 0 ? [`and ${formatCount(hidden)} more that do not sound like councils; --all lists them`] : []),
    "",
    ...USAGE,
  ].join("\n");
}
