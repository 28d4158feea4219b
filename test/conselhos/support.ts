import { onTestFinished } from "vitest";
import { migrate } from "../../src/conselhos/migrate.js";
import { Connection } from "../../src/postgres/connection.js";
import { createDatabase } from "../support/fixtures.js";

export async function open(url) {
  const connection = await Connection.open(url);
  onTestFinished(() => connection.close());
  return connection;
}

/** A migrated council database with no acts. */
export async function councilDatabase() {
  const database = await createDatabase();
  const connection = await open(database.url);
  await migrate(connection);
  return { ...database, connection };
}
