import type { Command } from "commander";
import { action, examples, formatTable, paint, plural, printable } from "pg2delta/kit";
import type { ArticleText, OfferedArticle } from "../../dou/review.js";
import { clip } from "../../text.js";
import { persistAgain, renderPersisted, reportProblems } from "../common/persisted.js";
import { withCouncilDatabase, withRealActs } from "../common/session.js";

const IDS = "the articles' ids, as the list gives them";

const USAGE = [
  "conselhos review show ID         read it",
  "conselhos review take ID...      it is that council's act; --council names another",
  "conselhos review dismiss ID...   it is not",
];

export function registerReview(program: Command): void {
  const review = program
    .command("review")
    .description("list the articles that name a known council as their author, but are filed under another body")
    .option("--all", "also those already taken or dismissed")
    .addHelpText("after", examples(...USAGE));
  action<{ all?: boolean }>(review, async ({ options, runtime, show }) => {
    const { listOffered } = await import("../../dou/review.js");
    const articles = await withCouncilDatabase(runtime, (connection) => listOffered(connection, options));
    show({ articles }, () => renderList(articles, options.all));
    return 0;
  });

  const read = review.command("show").description("print waiting articles in full").argument("<id...>", IDS);
  action(read, async ({ args, runtime, show }) => {
    const { Bronze } = await import("../../dou/bronze.js");
    const { readArticles } = await import("../../dou/review.js");
    const articles = await withCouncilDatabase(runtime, (connection) =>
      readArticles(connection, new Bronze(process.cwd()), idsOf(args), runtime),
    );
    show({ articles }, () => articles.map(renderArticle).join("\n\n"));
    return 0;
  });

  const take = review
    .command("take")
    .description("bring waiting articles in as a council's acts")
    .argument("<id...>", IDS)
    .option("--council <council>", "whose they are (default: the council that each names)");
  action<{ council?: string }>(take, async (invocation) => {
    const { args, options, runtime, show } = invocation;
    const { describe } = await import("../../councils/directory.js");
    const { Bronze } = await import("../../dou/bronze.js");
    const { takeArticles } = await import("../../dou/review.js");
    return withRealActs(runtime, async (connection) => {
      const given = { ...runtime, council: options.council };
      const { taken, revisit } = await takeArticles(connection, new Bronze(process.cwd()), idsOf(args), given);
      const report = await persistAgain(connection, revisit, runtime);
      const lines = taken.map(({ id, council }) => printable(`Article ${id} goes to ${describe(council)}.`));
      show({ taken, ...report }, () => [...lines, ...renderPersisted(report)].join("\n"));
      return reportProblems(report, invocation);
    });
  });

  const dismiss = review
    .command("dismiss")
    .description("take articles off the list; `take` undoes it, and it undoes `take`")
    .argument("<id...>", IDS);
  action(dismiss, async ({ args, runtime, show }) => {
    const { dismissArticles } = await import("../../dou/review.js");
    const dismissed = idsOf(args);
    const { removed } = await withCouncilDatabase(runtime, (connection) => dismissArticles(connection, dismissed));
    const acts = removed > 0 ? `, and removed ${plural(removed, "act")}` : "";
    show({ dismissed, removed }, () => `Dismissed ${plural(dismissed.length, "article")}${acts}.`);
    return 0;
  });
}

function idsOf(args: string[]): string[] {
  return args.flatMap((text) => text.split(",")).filter(Boolean);
}

function renderList(articles: OfferedArticle[], all = false): string {
  if (articles.length === 0) return "No article waits for review.";
  const rows = articles.map(({ id, date, councils, category, title, status }) => [
    id,
    date,
    councils
      .map(({ id, acronym, name }) => (councils.length > 1 ? `${name} (id ${id})` : acronym || name))
      .join(" or "),
    ...(all ? [status] : []),
    clip(category.split("/").at(-1) ?? "", 40),
    clip(title, 60),
  ]);
  const headings = ["id", "published", "council", ...(all ? ["status"] : []), "filed under", "title"];
  return [formatTable(headings, rows), "", ...USAGE].join("\n");
}

function renderArticle({ id, date, category, title, url, text }: ArticleText): string {
  const body = [`${category}, ${date}`, url, text].filter(Boolean).join("\n");
  return `${paint("bold", printable(`Article ${id}: ${title || "untitled"}`))}\n${printable(body, true)}`;
}
