// The `conselhos` command. Each subcommand imports its work when it runs, so that start-up stays short.
import { Command } from "commander";
import { runProgram } from "pg2delta/kit";
import { registerActs } from "./commands/acts.js";
import { registerAliases } from "./commands/aliases.js";
import { registerBackup } from "./commands/backup.js";
import { registerClassify } from "./commands/classify.js";
import { registerCouncils } from "./commands/councils.js";
import { registerDemo } from "./commands/demo.js";
import { registerDemoClear } from "./commands/demo-clear.js";
import { registerDeposit } from "./commands/deposit.js";
import { registerImportSheet } from "./commands/import-sheet.js";
import { registerIngest } from "./commands/ingest.js";
import { registerPersist } from "./commands/persist.js";
import { registerPsql } from "./commands/psql.js";
import { registerReport } from "./commands/report.js";
import { registerReset } from "./commands/reset.js";
import { registerRestore } from "./commands/restore.js";
import { registerReview } from "./commands/review.js";
import { registerSetup } from "./commands/setup.js";
import { registerStart } from "./commands/start.js";
import { registerStop } from "./commands/stop.js";
import { registerWorksheet } from "./commands/worksheet.js";

const conselhos = new Command("conselhos").description(
  "Keeps the acts of Brazil's national councils in Postgres, and a Delta Lake table equal to them.",
);

void runProgram(conselhos, (program) => {
  registerSetup(program);
  registerIngest(program);
  registerPersist(program);
  registerImportSheet(program);
  registerAliases(program);
  registerReview(program);
  registerCouncils(program);
  registerActs(program);
  registerClassify(program);
  registerWorksheet(program);
  registerReport(program);
  registerDeposit(program);
  registerDemo(program);
  registerDemoClear(program);
  registerStart(program);
  registerStop(program);
  registerPsql(program);
  registerBackup(program);
  registerRestore(program);
  registerReset(program);
});
