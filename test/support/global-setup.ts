import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { confirm } from "../../src/cli/kit/terminal.js";
import { choosePostgres } from "../../src/conselhos/database/choose.js";
import { startCluster, startContainer } from "./cluster.js";

/** Builds the commands and starts the cluster that tests share, each in a database of its own. */
export default async function setup(project) {
  // No test may reach the developer's own database, bucket, proxy or home folder.
  for (const name of Object.keys(process.env)) {
    if (/^(PG(?!_BIN|2DELTA)|AWS_|CONSELHOS_|DATABASE_URL)/.test(name) || /_proxy$/i.test(name))
      delete process.env[name];
  }
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  const scratch = mkdtempSync(join(tmpdir(), "pg2delta-scratch-"));
  process.env.XDG_STATE_HOME = join(scratch, "state");

  execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
  const cluster = await startServer();
  project.provide("server", cluster.url);
  return async () => {
    await cluster.stop();
    rmSync(scratch, { recursive: true, force: true });
  };
}

/** Finds or installs Postgres as `make cdc` does, but never touches that database. */
async function startServer() {
  const choice = await choosePostgres({ folder: process.cwd(), logger: console, confirm }).catch((error) => {
    // The last line of the remedy offers a database of the user's own, which tests never use.
    throw new Error([error.message, error.remedy?.replace(/\nOr set .*/, "")].join("\n"));
  });
  if (choice.kind === "docker") return startContainer(choice.major);
  // Tests, and the commands that they start, then use these programs without a search.
  process.env.PG_BIN = choice.programs;
  return startCluster();
}
