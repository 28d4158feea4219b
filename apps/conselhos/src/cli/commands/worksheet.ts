import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { Pg2DeltaError } from "pg2delta";
import { action, examples, formatCount, type Invocation, plural, writeAtomically } from "pg2delta/kit";
import type { ActFilter } from "../../acts/list.js";
import { withFileErrors } from "../../database/files.js";
import { actFilterOptions, encodingName, positive } from "../common/arguments.js";
import { lines } from "../common/project.js";
import { countRows, warnOfRows } from "../common/remarks.js";
import { asReviewer, type ReviewerOptions, reviewerOptions } from "../common/reviewer.js";
import { withCouncilDatabase } from "../common/session.js";

type Options = ActFilter & ReviewerOptions & { output?: string; encoding?: string };

const DEFAULT_LIMIT = 2000;

export function registerWorksheet(program: Command): void {
  const command = program
    .command("worksheet")
    .alias("classificar")
    .description("write an xlsx of the acts that await classification, or record one that was filled in")
    .argument("[file]", "the worksheet to record, as xlsx or CSV")
    .option("--encoding <name>", "a CSV file's encoding, such as windows-1252 (default: utf-8)", encodingName);
  actFilterOptions(command)
    .option("--limit <count>", `write at most this many (default: ${DEFAULT_LIMIT})`, positive)
    .option("--output <file>", "where to write it (default: a new file in data/classificar/)");
  reviewerOptions(command).addHelpText(
    "after",
    examples(
      "conselhos worksheet --council CNAS --year 2026",
      'conselhos worksheet filled.xlsx --reviewer "Your name"',
    ),
  );
  action<Options>(command, (invocation) => (invocation.args.length > 0 ? record(invocation) : write(invocation)));
}

async function write({ options, runtime, show }: Invocation<Options>): Promise<number> {
  const { newBatch, writeWorksheet } = await import("../../worksheet/write.js");
  const batch = newBatch();
  const file = options.output ?? join("data", "classificar", `classificar-${batch.slice(1)}.xlsx`);
  if (existsSync(file)) {
    throw new Pg2DeltaError("USAGE", `${file} exists, and may hold answers that are not recorded yet`, {
      remedy: "Name another file with --output.",
    });
  }
  const { total, acts, bytes } = await withCouncilDatabase(runtime, (connection) =>
    writeWorksheet(connection, { limit: DEFAULT_LIMIT, ...options }, batch),
  );
  if (acts === 0) {
    show(
      { file: null, acts, total },
      () => `No act ${options.all ? "matches" : "awaits classification"}, so nothing was written.`,
    );
    return 0;
  }
  await withFileErrors(() => writeAtomically(file, (handle) => handle.writeFile(bytes)));
  const quoted = /^[\w./-]+$/.test(file) ? file : `'${file.replaceAll("'", "'\\''")}'`;
  show({ file, acts, total }, () =>
    lines(
      `Wrote ${plural(acts, "act")} to ${file}`,
      total > acts
        ? `${formatCount(total - acts)} more wait for the next worksheet; --limit takes more at once.`
        : null,
      `Fill in tipologia, and nota or columns of your own if you wish. Then: make classificar FILE=${quoted}`,
    ),
  );
  return 0;
}

async function record({ args: [file], options, runtime, show }: Invocation<Options>): Promise<number> {
  const filter = (["council", "year", "origin", "search", "all", "limit", "output"] as const).find(
    (name) => options[name],
  );
  if (filter) {
    throw new Pg2DeltaError("USAGE", `--${filter} is for writing a worksheet, not for recording one`, {
      remedy: "Leave it out: every row that has a typology is recorded.",
    });
  }
  const { readWorksheet } = await import("../../worksheet/read.js");
  const { recordAnswers } = await import("../../worksheet/record.js");
  const answers = await readWorksheet(file, { encoding: options.encoding, signal: runtime.signal });
  const report = await withCouncilDatabase(runtime, (connection) =>
    asReviewer(connection, options, (reviewer) => recordAnswers(connection, answers, reviewer)),
  );
  show({ file, ...report }, ({ rows, reviewer, variables }) =>
    lines(
      `${file}: ${countRows(rows)}; reviewer: ${reviewer}.`,
      ...Object.entries(variables).map(([name, values]) => `Stored ${plural(values, "value")} of ${name}.`),
      rows.rejected > 0 ? "Correct the rejected rows and record the file again; what is in stays as it is." : null,
      rows.recorded + Object.keys(variables).length > 0 ? "`make cdc` carries it to the lake." : null,
    ),
  );
  warnOfRows(runtime.logger, report.notes);
  warnOfRows(runtime.logger, report.rejected, "not recorded: ");
  return report.rejected.length > 0 ? 3 : 0;
}
