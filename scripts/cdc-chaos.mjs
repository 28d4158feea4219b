// Kills a sync of the council pipeline at its worst moment, and shows the next one recover. It changes demo acts only.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const REVIEWER = "Revisão sintética (demo)";

/** Loaded into the doomed sync. It dies as it is about to save its state: after the lake's commit, before the slot's. */
const SABOTAGE = `
  import files from "node:fs/promises";
  const { rename } = files;
  files.rename = (from, to) => (to.endsWith("state.json") ? process.kill(process.pid, "SIGKILL") : rename(from, to));`;

function start(command, args, nodeOptions = []) {
  const program = fileURLToPath(new URL(`../dist/${command}.cjs`, import.meta.url));
  const options = { stdio: ["inherit", "pipe", "inherit"], encoding: "utf8" };
  return spawnSync(process.execPath, [...nodeOptions, program, ...args, "--json"], options);
}

function fail(message, status = 1) {
  console.error(`error: ${message}`);
  process.exit(status);
}

function run(command, ...args) {
  const { status, stdout } = start(command, args);
  if (status !== 0) fail(`\`${command} ${args[0]}\` failed, so the demonstration stops here`, status ?? 1);
  return JSON.parse(stdout);
}

const show = (key) =>
  run("pg2delta", "show", "atos", "--columns", "ato_id,tipologia_sigla", "--key", key, "--limit", "1");

run("conselhos", "setup", "--demo");
run("pg2delta", "sync");
const before = show("sintetico=true");
const [act] = before.rows;
if (!act)
  fail("the database has no synthetic act, and this demonstration changes no real one\n  Run it in a fresh clone.", 2);
console.log(`1. The lake is in step, at version ${before.version}.`);

const typology = act.tipologia_sigla === "DEF" ? "FISC" : "DEF";
run("conselhos", "classify", String(act.ato_id), typology, "--reviewer", REVIEWER);
console.log(
  `2. In Postgres, synthetic act ${act.ato_id} goes from ${act.tipologia_sigla ?? "no typology"} to ${typology}.`,
);

const doomed = start("pg2delta", ["sync"], ["--import", `data:text/javascript,${encodeURIComponent(SABOTAGE)}`]);
if (doomed.signal !== "SIGKILL") fail("the sync ended before it could be killed; this needs a lake in a local folder");
const crashed = show(`ato_id=${act.ato_id}`);
console.log(`3. A sync wrote version ${crashed.version}, and was killed (SIGKILL) before it could tell Postgres so.`);

const recovery = run("pg2delta", "sync").tables.find(({ name }) => name === "atos");
console.log(`4. The next sync noticed: ${recovery.reason}.`);
const written = recovery.inserted + recovery.updated + recovery.deleted;
console.log(`   It compared ${recovery.fetched} rows, and had to write ${written}.`);

const after = show(`ato_id=${act.ato_id}`);
run("pg2delta", "verify");
console.log(`5. At version ${after.version}, act ${act.ato_id} is ${after.rows[0].tipologia_sigla}.`);
console.log("   `pg2delta verify` finds the lake equal to the database: nothing lost, nothing doubled.");
