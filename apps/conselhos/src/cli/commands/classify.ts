import { type Command, InvalidArgumentError } from "commander";
import { Pg2DeltaError } from "pg2delta";
import { action, examples, printable } from "pg2delta/kit";
import { TYPOLOGIES } from "../../model.js";
import { fold } from "../../text.js";
import { actIds } from "../common/arguments.js";
import { asReviewer, type ReviewerOptions, reviewerOptions } from "../common/reviewer.js";
import { withCouncilDatabase } from "../common/session.js";

const MEANINGS = `
Typologies:
  DEF   sets policy                  AUTO  regulates the council itself
  FISC  oversees                     IP    runs other participatory bodies
  GEST  administers                  99    is outside the typology`;

export function registerClassify(program: Command): void {
  const command = program
    .command("classify")
    .description("record a classification; earlier ones are kept")
    .argument("<ids>", "the act, or several: 312,315-320", actIds)
    .argument("<typology>", TYPOLOGIES.join(", "));
  reviewerOptions(command)
    .option("--note <text>", "a remark to keep with the classification")
    .option("--program", "the reviewer is a program, which never outranks a person")
    .option("--confidence <number>", "from 0 to 1", fraction)
    .addHelpText(
      "after",
      `${MEANINGS}\n${examples('conselhos classify 312 DEF --reviewer "Your name"', 'conselhos classify 313-320 GEST --note "Same fund"')}`,
    );
  action<ReviewerOptions & { confidence?: number; note?: string }>(
    command,
    async ({ args, options, runtime, show }) => {
      const { classify, parseTypology } = await import("../../acts/classify.js");
      const typology = parseTypology(args[1]);
      if (!typology) {
        throw new Pg2DeltaError("USAGE", `"${args[1]}" is not a typology`, {
          remedy: `Use one of ${TYPOLOGIES.join(", ")}.`,
        });
      }
      const { idsIn } = await import("../../acts/list.js");
      const { acts, reviewer } = await withCouncilDatabase(runtime, async (connection) => {
        const ids = await idsIn(connection, command.processedArgs[0]);
        return asReviewer(connection, options, async (reviewer) => ({
          acts: await classify(connection, { ...options, acts: ids, typology, reviewer }),
          reviewer,
        }));
      });
      const lines = acts.map((act) => {
        if (!act.current) runtime.logger.warn(`act ${act.id} has a later version, and reports count only that one`);
        return fold(act.reviewer ?? "") === fold(reviewer)
          ? `Act ${act.id} is ${typology}, by ${act.reviewer}.`
          : `Act ${act.id}: ${typology} is recorded, but ${act.typology}, by ${act.reviewer}, stays in force.`;
      });
      show({ acts }, () => [...lines.map((line) => printable(line)), "`make cdc` carries it to the lake."].join("\n"));
      return 0;
    },
  );
}

function fraction(text: string): number {
  const value = /^\d*[.,]?\d+$/.test(text) ? Number(text.replace(",", ".")) : Number.NaN;
  if (!(value <= 1)) throw new InvalidArgumentError("Expected a number from 0 to 1.");
  return value;
}
