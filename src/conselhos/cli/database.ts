import { once } from "node:events";
import { isatty } from "node:tty";
import type { Command } from "commander";
import { action, examples } from "../../cli/program.js";
import { confirm, printable } from "../../cli/terminal.js";
import type { Runtime } from "../../runtime.js";
import { formatBytes } from "../../units.js";
import { withFileErrors } from "../database/files.js";
import type { Database } from "../database/open.js";
import type { Project } from "../database/project.js";

const YES = ["-y, --yes", "do not ask"] as const;

export function registerDatabaseCommands(program: Command): void {
  registerSetup(program);
  registerStart(program);
  registerStop(program);
  registerPsql(program);
  registerBackup(program);
  registerRestore(program);
  registerReset(program);
}

function inProject<T>(runtime: Runtime, work: (project: Project) => Promise<T>): Promise<T> {
  return withFileErrors(() => work({ ...runtime, folder: process.cwd(), confirm }));
}

function summarise({ kind, address, major }: Database): Pick<Database, "kind" | "address" | "major"> {
  return { kind, address, major };
}

function describe({ kind, address, major }: ReturnType<typeof summarise>): string {
  const whose = { supplied: "yours", local: "private", docker: "private, in Docker" }[kind];
  return `Database: ${printable(address)} (Postgres ${major}, ${whose})`;
}

function registerSetup(program: Command): void {
  const command = program
    .command("setup")
    .description("make this folder a council project: choose, start and migrate its database")
    .option("--demo", "load synthetic acts, if this run creates the database")
    .addHelpText("after", examples("conselhos setup --demo && pg2delta sync"));
  action<{ demo?: boolean }>(command, async ({ options, runtime, show }) => {
    const { setUp } = await import("../database/setup.js");
    const database = await inProject(runtime, (project) => setUp(project, options));
    show({ ...summarise(database), created: database.created }, describe);
    return 0;
  });
}

function registerStart(program: Command): void {
  const command = program.command("start").description("start the database, if it is stopped");
  action(command, async ({ runtime, show }) => {
    const { openDatabase } = await import("../database/open.js");
    show(summarise(await inProject(runtime, openDatabase)), describe);
    return 0;
  });
}

function registerStop(program: Command): void {
  const command = program.command("stop").description("stop the private database");
  action(command, async ({ runtime, show }) => {
    const { stopDatabase } = await import("../database/open.js");
    const stopped = await inProject(runtime, stopDatabase);
    show({ stopped }, () => (stopped ? "Stopped the database; its data stays." : "No private database is running."));
    return 0;
  });
}

function registerPsql(program: Command): void {
  const command = program
    .command("psql")
    .description("open psql on the database")
    .argument("[arguments...]", "for psql, after --")
    .addHelpText("after", examples("conselhos psql", "conselhos psql -- -c 'select count(*) from ato'"));
  action(command, async ({ args, runtime }) => {
    const { openDatabase } = await import("../database/open.js");
    const { start } = await import("../database/subprocess.js");
    const psql = await (await inProject(runtime, openDatabase)).client("psql", isatty(0));
    const child = start({ ...psql, args: [...psql.args, ...args], stdio: "inherit" });
    // Ctrl-C is psql's: it cancels a query.
    process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
    const [code] = await once(child, "close");
    return code ?? 1;
  });
}

function registerBackup(program: Command): void {
  const command = program.command("backup").description("dump the database into data/backups/");
  action(command, async ({ runtime, show }) => {
    const { openDatabase } = await import("../database/open.js");
    const { backUp } = await import("../database/backup.js");
    const backup = await inProject(runtime, async (project) => backUp(project, await openDatabase(project)));
    show(backup, ({ file, bytes }) => lines(`Backed up to ${file} (${formatBytes(bytes)})`));
    return 0;
  });
}

function registerRestore(program: Command): void {
  const command = program
    .command("restore")
    .description("replace the database with a backup, after backing it up")
    .argument("[file]", "the backup; by default the newest in data/backups/")
    .option(...YES);
  action<{ yes?: boolean }>(command, async ({ args, options: { yes }, runtime, show }) => {
    const { restore } = await import("../database/backup.js");
    show(await inProject(runtime, (project) => restore(project, { file: args[0], yes })), ({ file, previous }) =>
      lines(
        `Restored ${file}`,
        previous && `What was there before is in ${previous}`,
        "The next sync updates the lake.",
      ),
    );
    return 0;
  });
}

function registerReset(program: Command): void {
  const command = program
    .command("reset")
    .description("start over: back up, remove the private database and move the lake aside; bronze stays")
    .option(...YES);
  action<{ yes?: boolean }>(command, async ({ options, runtime, show }) => {
    const { reset } = await import("../database/reset.js");
    show(await inProject(runtime, (project) => reset(project, options)), ({ backup, moved, database }) =>
      lines(
        backup && `Backed up to ${backup}`,
        ...moved.map((path) => `Moved aside: ${path}`),
        database === "kept"
          ? "Your database is as it was. `make cdc` builds a new lake from it."
          : "`make cdc` starts afresh; `make restore` brings back the newest backup.",
      ),
    );
    return 0;
  });
}

function lines(...all: (string | null)[]): string {
  return all.flatMap((line) => (line ? printable(line) : [])).join("\n");
}
