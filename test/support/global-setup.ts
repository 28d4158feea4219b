import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { choosePostgres } from "../../apps/conselhos/src/database/choose.js";
import { confirm } from "../../src/cli/kit/terminal.js";
import { startCluster, startContainer } from "./cluster.js";

/**
 * Builds the commands, and starts a server for each worker. On a shared one, each new slot would wait for the other
 * tests' transactions, and read their WAL.
 */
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
  const start = await serverStarter();
  const workers = Math.min(project.config.maxWorkers, project.vitest.state.getPaths().length);
  const servers = [];
  const stop = async () => {
    await Promise.all(servers.map((server) => server.stop()));
    rmSync(scratch, { recursive: true, force: true });
  };
  const starts = await Promise.allSettled(Array.from({ length: workers }, async () => servers.push(await start())));
  const failed = starts.find(({ status }) => status === "rejected");
  if (failed) throw await stop().then(() => failed.reason);
  const urls = servers.map(({ url }) => url);
  project.provide("servers", urls);
  return stop;
}

/** Finds or installs Postgres as `make cdc` does, but never touches that database. */
async function serverStarter() {
  const choice = await choosePostgres({ folder: process.cwd(), logger: console, confirm }).catch((error) => {
    // The last line of the remedy offers a database of the user's own, which tests never use.
    throw new Error([error.message, error.remedy?.replace(/\nOr set .*/, "")].join("\n"));
  });
  if (choice.kind === "docker") return () => startContainer(choice.major);
  // Tests, and the commands that they start, then use these programs without a search.
  process.env.PG_BIN = choice.programs;
  return startCluster;
}
