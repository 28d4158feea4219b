import { closeSync, existsSync, mkdirSync, openSync, readdirSync, statSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Pg2DeltaError } from "pg2delta";
import { rememberActIds } from "./act-ids.js";
import { writePrivately } from "./files.js";
import { type Database, openDatabase } from "./open.js";
import { dataPath, type Project, requireConsent, timestamp } from "./project.js";
import type { ClientName } from "./server.js";
import { createIfMissing, migrateDatabase } from "./setup.js";
import { finished, type Invocation, run, start } from "./subprocess.js";

interface Backup {
  file: string;
  bytes: number;
}

export interface Restored {
  file: string;
  /** What the database held before, unless it was created for this. */
  previous: string | null;
}

const BAD_BACKUP =
  "Nothing was changed. Name a whole file that `make backup` wrote, on this version of Postgres or an older one.";

// Also what later migrations added, which the backup knows nothing of.
const DROP_SCHEMAS = `
  do $$ declare name text; begin
    for name in select nspname from pg_namespace where nspname !~ '^(pg_|information_schema$)' loop
      execute format('drop schema %I cascade', name);
    end loop;
  end $$;
  create schema public;`;

// What the migrations from 003 on made. An older backup does not name these, and they depend on the tables that it replaces.
const DROP_NEWER_OBJECTS = `
  drop view if exists public.ato_natureza, public.anotacao_vigente;
  drop table if exists public.anotacao, public.materia_candidato, public.materia_revisao, public.edicao, public.ato_planilha;
  drop function if exists public.contar_atos, public.marcar_atos_na_materia, public.dobrar, public.marcar_natureza cascade;`;

/** Dumps the database into data/backups/. */
export async function backUp(project: Project, database: Database, occasion?: "reset" | "restore"): Promise<Backup> {
  mkdirSync(dataPath(project, "backups"), { recursive: true });
  const file = dataPath(project, "backups", `conselhos-${timestamp()}${occasion ? `-before-${occasion}` : ""}.dump`);
  const dump = await client(project, database, "pg_dump", "--format=custom", "--no-publications", "--no-subscriptions");
  await writePrivately(file, async (handle) => {
    // Through a pipe: given a file as its standard output, pg_dump 18 appends a stray table of contents.
    const child = start(dump);
    const copying = pipeline(child.stdout as Readable, async (chunks: AsyncIterable<Buffer>) => {
      for await (const chunk of chunks) await handle.writeFile(chunk);
    });
    const outcomes = await Promise.allSettled([copying, finished(child, "No backup was made.")]);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  });
  return { file, bytes: statSync(file).size };
}

/** Makes the database what a backup holds, all or nothing, after backing up what it holds now. */
export async function restore(project: Project, options: { file?: string; yes?: boolean } = {}): Promise<Restored> {
  const file = options.file ?? newestBackup(project);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw new Pg2DeltaError("NOT_FOUND", `${file} is not a file`, { remedy: "Name one of those in data/backups/." });
  }
  const created = await createIfMissing(project, false);
  const database = await openDatabase(project);
  const fd = openSync(file, "r");
  const list = { ...(await client(project, database, "pg_restore", "--list")), stdio: [fd, "pipe", "pipe"] };
  const contents = await run(list as Invocation, BAD_BACKUP).finally(() => closeSync(fd));
  if (!/ TABLE DATA public classificacao /.test(contents)) {
    throw new Pg2DeltaError("USAGE", `${file} is not a backup of a council database`, { remedy: BAD_BACKUP });
  }

  if (!created) await requireConsent(project, `Replace what ${database.address} holds with ${file}?`, options.yes);
  const previous = created ? null : (await backUp(project, database, "restore")).file;
  await rememberActIds(project, database.url);
  await replay(project, database, file);
  await migrateDatabase(project, database);
  return { file, previous };
}

/** Those that `restore` itself made are left out, so that restoring twice does not undo the first. */
function newestBackup(project: Project): string {
  const folder = dataPath(project, "backups");
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const newest = names
    .filter((name) => /^conselhos-[\dT.]+Z(-before-reset)?\.dump$/.test(name))
    .sort()
    .at(-1);
  if (newest) return dataPath(project, "backups", newest);
  throw new Pg2DeltaError("NOT_FOUND", `there is no backup in ${folder}`, {
    remedy: "Name the file: make restore FILE=path",
  });
}

async function replay(project: Project, database: Database, file: string): Promise<void> {
  // A supplied database may hold other things, and grants that matter: only what the backup names is replaced.
  const shared = database.kind === "supplied";
  const scope = shared ? ["--clean", "--if-exists"] : ["--no-privileges"];
  const read = await client(project, database, "pg_restore", "--file=-", "--no-owner", ...scope);
  const apply = await client(project, database, "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1");

  const fd = openSync(file, "r");
  const reader = start({ ...read, stdio: [fd, "pipe", "pipe"] });
  closeSync(fd);
  const psql = start({ ...apply, stdio: ["pipe", "ignore", "pipe"] });
  // If psql stops reading, its exit says why.
  const script = (psql.stdin as Writable).on("error", () => {});
  script.write(
    `begin; set lock_timeout = '30s'; set client_min_messages = warning; ${shared ? DROP_NEWER_OBJECTS : DROP_SCHEMAS}\n`,
  );
  reader.stdout?.pipe(script, { end: false });

  // COMMIT is sent only after the whole backup was read: psql alone would take a cut script for a complete one.
  let unreadable: unknown;
  const reading = finished(reader, BAD_BACKUP).then(
    () => script.end("\ncommit; analyze;\n"),
    (error) => {
      unreadable = error;
      script.end();
    },
  );
  try {
    await finished(psql, "Nothing was changed. Fix that, and run again.");
  } catch (error) {
    const cause = unreadable ?? error;
    reader.stdout?.destroy();
    await reading;
    throw cause;
  }
  await reading;
  if (unreadable) throw unreadable;
}

async function client(
  { signal }: Project,
  database: Database,
  name: ClientName,
  ...args: string[]
): Promise<Invocation> {
  const invocation = await database.client(name, false);
  return { ...invocation, args: [...invocation.args, ...args], signal };
}
