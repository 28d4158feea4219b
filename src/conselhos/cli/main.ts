import { Command } from "commander";
import { runProgram } from "../../cli/program.js";
import { registerDatabaseCommands } from "./database.js";

const conselhos = new Command("conselhos").description(
  "Keeps the acts of Brazil's national councils in Postgres, and a Delta Lake table equal to them.",
);

void runProgram(conselhos, (program) => {
  registerDatabaseCommands(program);
});
