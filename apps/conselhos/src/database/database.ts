// The project's Postgres: choosing, creating, starting, migrating, backing up and resetting it (see database.md).
import type { Runtime } from "pg2delta";
import { type Connection, withConnection } from "pg2delta/kit";
import { withFileErrors } from "./files.js";
import { openDatabase } from "./open.js";
import { migrateDatabase } from "./setup.js";

/** Runs `work` on the current folder's council database, once it is running and has every migration. */
export async function withDatabase<T>(
  runtime: Runtime,
  work: (connection: Connection, url: string) => Promise<T>,
): Promise<T> {
  const project = { ...runtime, folder: process.cwd() };
  const { url } = await withFileErrors(async () => {
    const database = await openDatabase(project);
    await migrateDatabase(project, database);
    return database;
  });
  return withConnection(url, runtime, (connection) => work(connection, url));
}
