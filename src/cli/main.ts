/**
 * The `pg2delta` program. commands/ turns flags into calls of src/commands, render/ turns their reports into text, and
 * kit/ is the plumbing that the council program shares. Nothing here decides what happens to a lake or a database.
 */
import { Command } from "commander";
import { registerDrop } from "./commands/drop.js";
import { registerErase } from "./commands/erase.js";
import { registerHistory } from "./commands/history.js";
import { registerInit } from "./commands/init.js";
import { registerLoad } from "./commands/load.js";
import { registerOptimize } from "./commands/optimize.js";
import { registerPlan } from "./commands/plan.js";
import { registerRegister } from "./commands/register.js";
import { registerShow } from "./commands/show.js";
import { registerStage } from "./commands/stage.js";
import { registerStatus } from "./commands/status.js";
import { registerSync } from "./commands/sync.js";
import { registerVacuum } from "./commands/vacuum.js";
import { registerVerify } from "./commands/verify.js";
import { examples, runProgram } from "./kit/program.js";

const pg2delta = new Command("pg2delta")
  .description("Keeps Delta Lake tables equal to any Postgres tables or queries, by logical replication.")
  .addHelpText(
    "after",
    examples(
      "pg2delta init --discover --source $DATABASE_URL    # write pg2delta.yaml",
      "pg2delta plan                                      # check the server, and change nothing",
      "pg2delta sync                                      # load the tables; after that, only what changed",
    ),
  );

void runProgram(pg2delta, (program) => {
  registerInit(program);
  registerPlan(program);
  registerSync(program);
  registerStage(program);
  registerStatus(program);
  registerVerify(program);
  registerShow(program);
  registerHistory(program);
  registerRegister(program);
  registerOptimize(program);
  registerVacuum(program);
  registerErase(program);
  registerDrop(program);
  registerLoad(program);
});
