import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startCluster } from "./cluster.js";

/** Builds the commands and starts the cluster that tests share, each in a database of its own. */
export default async function setup(project) {
  // No test may reach the developer's own database, bucket or home folder.
  for (const name of Object.keys(process.env)) {
    if (/^(PG(?!_BIN)|AWS_|CONSELHOS_|DATABASE_URL)/.test(name)) delete process.env[name];
  }
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  const scratch = mkdtempSync(join(tmpdir(), "pg2delta-scratch-"));
  process.env.XDG_STATE_HOME = join(scratch, "state");

  execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
  const cluster = await startCluster();
  project.provide("server", cluster.url);
  return async () => {
    await cluster.stop();
    rmSync(scratch, { recursive: true, force: true });
  };
}
