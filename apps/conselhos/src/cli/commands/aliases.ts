import type { Command } from "commander";
import {
  action,
  type Connection,
  examples,
  formatCount,
  formatTable,
  type Invocation,
  plural,
  printable,
} from "pg2delta/kit";
import type { Decision } from "../../councils/decide.js";
import type { WaitingName } from "../../councils/queue.js";
import type { ArticleText } from "../../dou/review.js";
import { clip } from "../../text.js";
import { day, wholeNumber } from "../common/arguments.js";
import { persistAgain, renderPersisted, reportProblems } from "../common/persisted.js";
import { withCouncilDatabase, withRealActs } from "../common/session.js";

const NAME = "a name, or its id in the queue";

const ARTICLES_SHOWN = 10;

const USAGE = [
  "conselhos aliases show ID              see the articles that wait on it",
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

  const list = aliases
    .command("show")
    .description("list the articles that wait on a name")
    .argument("<name>", NAME)
    .option("--all", `all of them, and not only the ${ARTICLES_SHOWN} that came last`);
  action<{ all?: boolean }>(list, async ({ args, options, runtime, show }) => {
    const { nameOf } = await import("../../councils/decide.js");
    const { articlesWaitingOn } = await import("../../councils/queue.js");
    const { Bronze } = await import("../../dou/bronze.js");
    const { readArticles } = await import("../../dou/review.js");
    const waiting = await withCouncilDatabase(runtime, async (connection) => {
      const ids = await articlesWaitingOn(connection, await nameOf(connection, args[0]));
      const shown = options.all ? ids : ids.slice(0, ARTICLES_SHOWN);
      return { total: ids.length, articles: await readArticles(connection, new Bronze(process.cwd()), shown, runtime) };
    });
    show(waiting, renderWaiting);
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
    const { args, options, runtime } = invocation;
    return bringIn(invocation, (connection) => createCouncil(connection, args[0], options, runtime.logger));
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
  return withRealActs(invocation.runtime, async (connection) => {
    const { name, council, moved, revisit } = await decide(connection);
    const report = await persistAgain(connection, revisit, invocation.runtime);
    const lines = [
      printable(`"${name}" now means ${describe(council)}.`),
      ...(moved > 0 ? [`Moved ${plural(moved, "act")} to it from another council.`] : []),
      ...(revisit.length > 0 ? renderPersisted(report) : ["No article in data/bronze was waiting on it."]),
      "`make persist` looks through all of bronze for its acts that are filed under other bodies.",
    ];
    invocation.show({ name, council, moved, ...report }, () => lines.join("\n"));
    return reportProblems(report, invocation);
  });
}

function renderWaiting({ total, articles }: { total: number; articles: ArticleText[] }): string {
  if (total === 0) return "No article waits on that name.";
  const rows = articles.map(({ id, date, category, title }) => [id, date, clip(title, 60), category]);
  return [
    formatTable(["article", "published", "title", "filed under"], rows),
    ...(total > articles.length ? [`and ${formatCount(total - articles.length)} more; --all lists them`] : []),
    "",
    "Read one with `conselhos review show ARTICLE`; take only that one with `conselhos review take ARTICLE --council COUNCIL`.",
  ].join("\n");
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
