import { Command } from "commander";
import { runProgram } from "./program.js";

const pg2delta = new Command("pg2delta").description("Keeps Delta Lake tables equal to Postgres.");

void runProgram(pg2delta, (_program) => {});
