import { join } from "node:path";
import type { Command } from "commander";
import { Pg2DeltaError } from "pg2delta";
import { type Connection, confirm, printable } from "pg2delta/kit";
import { readIfPresent, withFileErrors, writePrivateText } from "../../database/files.js";

export interface ReviewerOptions {
  reviewer?: string;
  newReviewer?: boolean;
  program?: boolean;
}

export function reviewerOptions(command: Command): Command {
  return command
    .option("--reviewer <name>", "who classifies (default: the last person who did, in this folder)")
    .option("--new-reviewer", "it is someone new, though a known reviewer has nearly that name");
}

/** Runs `work` as the reviewer that the user means. A person is then remembered for the next time; a program is not. */
export async function asReviewer<T>(
  connection: Connection,
  options: ReviewerOptions,
  work: (reviewer: string) => Promise<T>,
): Promise<T> {
  const { findReviewer } = await import("../../acts/reviewers.js");
  const path = join(process.cwd(), "data", "reviewer");
  const remembered = options.program ? undefined : readIfPresent(path)?.trim() || undefined;
  const given = options.reviewer ?? remembered;
  if (given === undefined) {
    throw new Pg2DeltaError("USAGE", "the reviewer is not known yet", {
      remedy: 'Add --reviewer "Your name"; with make, REVISOR="Your name". A person is remembered from then on.',
    });
  }
  const { known, similar } = await findReviewer(connection, given);
  let name = known?.nome ?? given;
  if (similar && options.reviewer !== undefined && !options.program && !options.newReviewer) {
    const doubt = `"${given}" is a new reviewer, and close to "${similar.nome}"`;
    const same = await confirm(printable(`${doubt}. Is it the same person?`));
    if (same) name = similar.nome;
    else if (same === undefined || !(await confirm(printable(`Register "${given}" as someone new?`)))) {
      throw new Pg2DeltaError("USAGE", `${doubt}; nothing was recorded`, {
        remedy: `Give the name as "${similar.nome}". For someone new, add --new-reviewer; with make, NOVO=1.`,
      });
    }
  }
  const result = await work(name);
  const isPerson = !options.program && known?.tipo !== "PIPELINE" && !known?.sintetico;
  if (isPerson && name !== remembered) await withFileErrors(() => writePrivateText(path, `${name}\n`));
  return result;
}
