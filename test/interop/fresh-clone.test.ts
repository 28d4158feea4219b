import { execFile, execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { tempFolder } from "../support/fixtures.js";

const READ_LAKE = `
import json, os
from deltalake import DeltaTable
table = DeltaTable("data/silver/atos")
rows = table.to_pyarrow_table(columns=["ato_id", "tipologia_sigla"]).to_pylist()
print(json.dumps({row["ato_id"]: row["tipologia_sigla"] for row in rows}), flush=True)
os._exit(0)  # pyarrow's threads may abort the interpreter's shutdown`;

it("takes a fresh copy from nothing to a lake, through a change, a restart and a restore", async () => {
  const folder = tempFolder();
  chmodSync(folder, 0o755);
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).toString();
  for (const path of listing.split("\0").filter(existsSync)) cpSync(path, join(folder, path));
  // Not the settings of the npm and make that run this test.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_config_local|MAKE)/.test(name)),
  );
  const run = (file, ...args) => promisify(execFile)(file, args, { cwd: folder, env });
  const lake = async () => JSON.parse((await run(process.env.PYTHON ?? "python3", "-c", READ_LAKE)).stdout);
  onTestFinished(() => run("make", "down"));

  await run("make", "cdc");
  const before = await lake();
  expect(Object.keys(before)).toHaveLength(311);
  await run("make", "backup");

  await run("make", "demo");
  const after = await lake();
  expect(Object.keys(after).filter((id) => after[id] !== before[id])).toHaveLength(1);

  const built = statSync(join(folder, "dist/pg2delta.cjs")).mtimeMs;
  await run("make", "down");
  expect((await run("make", "cdc")).stderr).toContain("Starting the database");
  expect((await run("make", "cdc")).stderr).not.toMatch(/Installing|Building|Starting|Creating|Applied/);
  expect(statSync(join(folder, "dist/pg2delta.cjs")).mtimeMs).toBe(built);
  // With no help from make, the configuration finds the database through .env.
  expect((await run("npx", "--no", "--", "pg2delta", "verify")).stdout).toMatch(/atos +equal/);

  await run("make", "restore", "YES=1");
  await run("make", "cdc");
  expect(await lake()).toEqual(before);
  await run("make", "lake", "ANO_INICIO=2003", "ANO_FIM=2005");
  await run("make", "verify");
  expect((await run("make", "deposito")).stdout).toContain("Wrote 311 acts");
}, 600_000);
