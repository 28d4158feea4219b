// The project's Postgres: choosing, creating, starting, migrating, backing up and resetting it (docs/database.md).
import type { Runtime } from "../../runtime.js";
import { withFileErrors } from "./files.js";
import { openDatabase } from "./open.js";
import { migrateDatabase } from "./setup.js";

/** The URL of the current folder's council database: running, and with every migration applied. */
export function councilDatabaseUrl(runtime: Runtime): Promise<string> {
  return withFileErrors(async () => {
    const project = { ...runtime, folder: process.cwd() };
    const database = await openDatabase(project);
    await migrateDatabase(project, database);
    return database.url;
  });
}
