import { Command } from "commander";
import { registerDrop } from "./commands/drop.js";
import { registerHistory } from "./commands/history.js";
import { registerInit } from "./commands/init.js";
import { registerLoad } from "./commands/load.js";
import { registerOptimize } from "./commands/optimize.js";
import { registerPlan } from "./commands/plan.js";
import { registerShow } from "./commands/show.js";
import { registerStatus } from "./commands/status.js";
import { registerSync } from "./commands/sync.js";
import { registerVacuum } from "./commands/vacuum.js";
import { registerVerify } from "./commands/verify.js";
import { runProgram } from "./kit/program.js";

const pg2delta = new Command("pg2delta").description("Keeps Delta Lake tables equal to Postgres.");

void runProgram(pg2delta, (program) => {
  registerInit(program);
  registerPlan(program);
  registerSync(program);
  registerStatus(program);
  registerVerify(program);
  registerShow(program);
  registerHistory(program);
  registerOptimize(program);
  registerVacuum(program);
  registerDrop(program);
  registerLoad(program);
});
