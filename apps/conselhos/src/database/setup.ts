import { randomBytes } from "node:crypto";
import { cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatCount, withConnection } from "pg2delta/kit";
import { loadDemo } from "../demo/demo.js";
import { sha256 } from "../text.js";
import { rememberActIds, skipUsedActIds } from "./act-ids.js";
import { choosePostgres } from "./choose.js";
import { suppliedUrl } from "./env-file.js";
import { readIfPresent } from "./files.js";
import { hasCluster, hasHome, homePath } from "./local.js";
import { withLock } from "./lock.js";
import { migrate, packageFolder } from "./migrate.js";
import { type Database, openDatabase, serverOf, startServer } from "./open.js";
import { CONFIG_FILE, dataPath, type Project } from "./project.js";
import {
  NAME,
  type PrivateRecord,
  privateUrl,
  readPrivateRecord,
  readRecord,
  recordPath,
  unavailable,
  writeRecord,
} from "./record.js";
import { freePort } from "./server.js";

/** The digests of the pipeline's files as earlier releases shipped them. */
const RELEASED = new Map([
  [CONFIG_FILE, ["63ab9bc18e19ba68", "d3ab81dd0642a74b"]],
  ["sql/lake/atos.sql", ["2cc0204768a8bbe8", "8c0182dc7aa0fa08"]],
]);

/** Makes a folder a council project with a migrated database, doing only what is left to do. */
export async function setUp(project: Project, { demo = false } = {}): Promise<Database & { created: boolean }> {
  copyPipeline(project);
  const created = await createIfMissing(project, demo);
  const database = await openDatabase(project);
  await migrateDatabase(project, database);
  if (database.kind === "supplied") await recordSupplied(project, database);
  return { ...database, created };
}

export async function migrateDatabase(project: Project, { url }: Database): Promise<void> {
  await withConnection(url, project, async (connection) => {
    for (const name of await migrate(connection)) project.logger?.info(`Applied sql/${name}`);
    await skipUsedActIds(project, connection);
  });
}

/** Creates the private database, if the project has never had one, and tells whether it did. */
export async function createIfMissing(project: Project, demo: boolean): Promise<boolean> {
  const needed = (): boolean => {
    const record = readRecord(project);
    return !record || (record.kind !== "supplied" && !record.ready);
  };
  if (suppliedUrl(project) || !needed()) return false;
  return withLock(project, async () => {
    if (!needed()) return false;
    await create(project, demo);
    return true;
  });
}

/** Every step can be done twice, and nothing else uses the database until `ready`: so an interruption resumes. */
async function create(project: Project, demo: boolean): Promise<void> {
  await rememberActIds(project);
  const chosen = await choose(project);
  await writeRecord(project, chosen);
  const server = serverOf(project, chosen);
  project.logger?.info(`Creating a private Postgres ${chosen.major} database in ${server.location}`);
  await server.create();
  const record = await startServer(project, chosen);
  await withConnection(privateUrl(record, "postgres"), project, async (connection) => {
    const exists = await connection.one("select from pg_database where datname = $1", [NAME]);
    if (!exists) await connection.query(`create database ${NAME}`);
  });
  await withConnection(privateUrl(record), project, async (connection) => {
    await migrate(connection);
    await skipUsedActIds(project, connection);
    const acts = demo ? await loadDemo(connection) : 0;
    if (acts > 0) project.logger?.info(`Loaded ${formatCount(acts)} synthetic acts; \`make demo-clear\` removes them`);
  });
  await writeRecord(project, { ...record, ready: true });
}

async function choose(project: Project): Promise<PrivateRecord> {
  const begun = readPrivateRecord(project);
  if (begun && hasCluster(project)) return begun;
  if (!begun && hasHome(project)) {
    throw unavailable(`${homePath(project)} is there, but ${recordPath(project)} is gone`, "Put that file back.");
  }
  return {
    format: 1,
    ...(await choosePostgres(project)),
    id: begun?.id ?? randomBytes(6).toString("hex"),
    port: begun?.port ?? (await freePort()),
    password: begun?.password ?? randomBytes(24).toString("hex"),
    ready: false,
  };
}

/** So that a forgotten variable is an error, and not a second database. A private one's record is never replaced. */
async function recordSupplied(project: Project, { address, major }: Database): Promise<void> {
  const record = readRecord(project);
  if (record && (record.kind !== "supplied" || (record.address === address && record.major === major))) return;
  mkdirSync(dataPath(project), { recursive: true });
  await writeRecord(project, { format: 1, kind: "supplied", address, major });
}

/** Outside the checkout, a project gets its own copy of the shipped pipeline. No file that was edited is overwritten. */
function copyPipeline({ folder, logger }: Project): void {
  const isNew = !existsSync(join(folder, CONFIG_FILE));
  const outdated = [...RELEASED]
    .filter(([path, digests]) => digests.includes(sha256(readIfPresent(join(folder, path)) ?? "").slice(0, 16)))
    .map(([path]) => path);
  if (!isNew && outdated.length === 0) return;
  if (!existsSync(join(folder, ".gitignore"))) writeFileSync(join(folder, ".gitignore"), "/.env\n/.tools/\n/data/\n");
  for (const path of ["sql/lake", ...RELEASED.keys()]) {
    cpSync(join(packageFolder(), path), join(folder, path), { recursive: true, force: outdated.includes(path) });
  }
  logger?.info(isNew ? `Wrote ${CONFIG_FILE} and sql/lake/` : `Updated ${outdated.join(" and ")}`);
}
