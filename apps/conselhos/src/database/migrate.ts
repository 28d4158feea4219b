import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Pg2DeltaError } from "pg2delta";
import { asPg2DeltaError, type Connection, readUtf8 } from "pg2delta/kit";
import { recordCandidates } from "../councils/queue.js";

/** The folder that holds sql/ and pg2delta.yaml: one level above the bundle, four above this source file. */
export function packageFolder(): string {
  const folder = ["..", "../../../.."]
    .map((up) => fileURLToPath(new URL(up, import.meta.url)))
    .find((candidate) => existsSync(join(candidate, "sql", "lake")));
  if (folder) return folder;
  throw new Pg2DeltaError("NOT_FOUND", "the package has no sql/ folder", { remedy: "Install it again." });
}

/** Applies the migrations of sql/ that the database lacks, all or none, and returns their names. */
export async function migrate(connection: Connection): Promise<string[]> {
  const folder = join(packageFolder(), "sql");
  const names = readdirSync(folder)
    .filter((name) => /^\d+_.*\.sql$/.test(name))
    .sort();
  if ((await missing(connection, names)).length === 0) return [];

  return connection.transaction(async () => {
    await connection.query(`
      select pg_advisory_xact_lock(hashtext('conselhos.migrate'));
      set local search_path = public;
      create table if not exists migracao (nome text primary key, aplicada_em timestamptz not null default now())`);
    // Whoever held the lock may have applied them meanwhile.
    const pending = await missing(connection, names);
    for (const name of pending) {
      await connection.query(readUtf8(join(folder, name))).catch((cause) => {
        const error = asPg2DeltaError(cause).within(`sql/${name}`);
        if (error.code !== "QUERY_INVALID") throw error;
        const remedy = "Nothing was changed. The council tables need a database of their own; or correct that file.";
        throw new Pg2DeltaError(error.code, error.message, { remedy, cause });
      });
      await connection.query("insert into migracao (nome) values ($1)", [name]);
    }
    // SQL cannot derive these: which council a name fits is the directory's to say.
    await recordCandidates(connection);
    return pending;
  });
}

async function missing(connection: Connection, names: string[]): Promise<string[]> {
  const { begun } = await connection.one<{ begun: boolean }>(
    "select to_regclass('public.migracao') is not null as begun",
  );
  const applied = begun ? await connection.query<{ nome: string }>("select nome from public.migracao") : [];
  return names.filter((name) => !applied.some(({ nome }) => nome === name));
}
