import { execFile, execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { createDatabase, tempFolder } from "../support/fixtures.js";

// Not the settings of the npm and make that run this test.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_config_local|MAKE)/.test(name)));
const runIn =
  (cwd) =>
  async (file, ...args) =>
    (await promisify(execFile)(file, args, { cwd, env })).stdout;

async function packed() {
  const folder = tempFolder();
  await runIn(".")("npm", "pack", "--pack-destination", folder);
  return join(folder, readdirSync(folder)[0]);
}

async function gitUrl() {
  const folder = tempFolder();
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).toString();
  for (const path of listing.split("\0").filter(existsSync)) cpSync(path, join(folder, path));
  const git = (...args) => runIn(folder)("git", "-c", "user.name=test", "-c", "user.email=test@example.org", ...args);
  await git("init");
  await git("add", ".");
  await git("commit", "-m", "Copy");
  // npm does not decode a space in such a URL.
  const bare = mkdtempSync(join(tmpdir(), "pg2delta-git-"));
  onTestFinished(() => rmSync(bare, { recursive: true }));
  await git("clone", "--bare", ".", bare);
  return `git+${pathToFileURL(bare)}`;
}

// A thread that cannot start is always reported, but one that starts late may find every range taken.
const PROGRAM = `
import { DeltaTable, defineConfig, Pg2DeltaError, type SyncReport, status, sync, verify } from "pg2delta";
const config = defineConfig({ source: { url: process.argv[2], plugin: "pgoutput" }, lake: "library", tables: { t: { table: "t" } } });
const steps: string[] = [];
const report: SyncReport = await sync(config, { logger: { debug: (line) => steps.push(line), info() {}, warn() {} } });
const rows = [];
for await (const row of (await DeltaTable.open("library/t")).rows({ columns: ["id"], where: { id: 1 } })) rows.push(row);
const aborted = await sync(config, { signal: AbortSignal.abort() }).catch((error) => error instanceof Pg2DeltaError && error.code);
console.log(JSON.stringify([report.tables[0].inserted, rows, (await verify(config)).ok, (await status(config)).alerts, aborted, /wrote range/.test(steps.join()) && !/worker fewer/.test(steps.join())]));
`;

test.each([
  ["npm pack", packed],
  ["a git URL", gitUrl],
])("installed from %s, both commands and the library do their jobs", { timeout: 600_000 }, async (_, origin) => {
  const folder = tempFolder();
  chmodSync(folder, 0o755);
  const run = runIn(folder);
  const command = (name, ...args) => run(join(folder, "node_modules/.bin", name), ...args);
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  await run("npm", "install", "--no-audit", "--no-fund", await origin());
  expect(
    readdirSync(join(folder, "node_modules/pg2delta")).filter((name) => /^(src|apps|test|bench|docs|data)$/.test(name)),
  ).toEqual([]);
  // Later releases of the AWS SDK need Node 22, so the locked ones must come with the package.
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  const isSdk = (path) => /^node_modules\/@(aws|smithy)/.test(path) && !packages[path].dev;
  for (const path of Object.keys(packages).filter(isSdk)) {
    const manifest = readFileSync(join(folder, "node_modules/pg2delta", path, "package.json"), "utf8");
    expect(JSON.parse(manifest).version, path).toBe(packages[path].version);
  }
  for (const path of ["commander", "@aws-sdk/client-glue", "pg2delta/node_modules/@aws-sdk/client-glue"])
    expect(existsSync(join(folder, "node_modules", path)), path).toBe(false);
  const notices = readFileSync(join(folder, "node_modules/pg2delta/dist/NOTICES.txt"), "utf8");
  expect(notices).toContain(readFileSync("node_modules/commander/LICENSE", "utf8").trim());
  expect(await command("pg2delta", "--version")).toMatch(/^\d+\.\d+\.\d+\n$/);

  await expect(command("pg2delta", "show", "--lake", "az://container/lake")).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining("npm install @azure/storage-blob@"),
  });

  const db = await createDatabase();
  await db.sql(
    "create table t as select g as id, repeat(md5(g::text), 60) as v from generate_series(1, 40000) as g; alter table t add primary key (id)",
  );
  const where = ["--source", db.url, "--lake", "lake"];
  expect(await command("pg2delta", "sync", ...where, "--schema", "public", "--log-json")).toMatch(/t +initial +40,000/);
  expect(await command("pg2delta", "verify", ...where)).toMatch(/t +equal/);

  writeFileSync(join(folder, "program.ts"), PROGRAM);
  const compiler = [
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "--typeRoots",
    resolve("node_modules/@types"),
    "--types",
    "node",
  ];
  await run(process.execPath, resolve("node_modules/typescript/bin/tsc"), ...compiler, "--skipLibCheck", "program.ts");
  expect(
    JSON.parse(await run(process.execPath, "--require", resolve("test/support/four-cores.cjs"), "program.js", db.url)),
  ).toEqual([40000, [{ id: 1 }], true, [], "ABORTED", true]);

  onTestFinished(() => command("conselhos", "stop"));
  await command("conselhos", "setup", "--demo");
  expect(await command("pg2delta", "sync")).toMatch(/atos +initial +311/);
  await command("conselhos", "demo");
  expect(JSON.parse(await command("conselhos", "report", "--json"))).not.toHaveProperty("error");
});
