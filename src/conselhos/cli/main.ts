import { Command } from "commander";
import { runProgram } from "../../cli/program.js";
import { registerActs } from "./commands/acts.js";
import { registerAliases } from "./commands/aliases.js";
import { registerClassify } from "./commands/classify.js";
import { registerCouncils } from "./commands/councils.js";
import { registerDemoClear } from "./commands/demo-clear.js";
import { registerImportSheet } from "./commands/import-sheet.js";
import { registerIngest } from "./commands/ingest.js";
import { registerPersist } from "./commands/persist.js";
import { registerReport } from "./commands/report.js";
import { registerDatabaseCommands } from "./database.js";

const conselhos = new Command("conselhos").description(
  "Keeps the acts of Brazil's national councils in Postgres, and a Delta Lake table equal to them.",
);

void runProgram(conselhos, (program) => {
  registerIngest(program);
  registerPersist(program);
  registerImportSheet(program);
  registerAliases(program);
  registerCouncils(program);
  registerActs(program);
  registerClassify(program);
  registerReport(program);
  registerDemoClear(program);
  registerDatabaseCommands(program);
});
