import { InvalidArgumentError } from "commander";
import type { Connection } from "../../../postgres/connection.js";
import type { Runtime } from "../../../runtime.js";
import { plural } from "../../../units.js";
import { parseDay } from "../../text.js";

/** Runs `work` on the current folder's council database. */
export async function withCouncilDatabase<T>(
  runtime: Runtime,
  work: (connection: Connection, url: string) => Promise<T>,
): Promise<T> {
  const { councilDatabaseUrl } = await import("../../database/database.js");
  const { withConnection } = await import("../../../postgres/connection.js");
  const url = await councilDatabaseUrl(runtime);
  return withConnection(url, runtime, (connection) => work(connection, url));
}

/** For the commands that bring in real acts. */
export function withRealActs<T>(runtime: Runtime, work: (connection: Connection) => Promise<T>): Promise<T> {
  return withCouncilDatabase(runtime, async (connection) => {
    const result = await work(connection);
    const { countDemoActs } = await import("../../demo/demo.js");
    const acts = await countDemoActs(connection);
    if (acts > 0) runtime.logger?.warn(demoWarning("database", acts));
    return result;
  });
}

export function demoWarning(place: string, acts: number): string {
  return `the ${place} holds ${plural(acts, "synthetic demo act")}; \`make demo-clear\` removes them, and only them`;
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text.trim())) throw new InvalidArgumentError("Expected a whole number.");
  return Number(text);
}

export function day(text: string): string {
  const date = parseDay(text);
  if (!date) throw new InvalidArgumentError("Expected a day, as 2026-02-25 or 25/02/2026.");
  return date;
}

/** `312` or `312,315`. */
export function actIds(text: string): number[] {
  return text.split(",").map(wholeNumber);
}

export function clip(text: string | null, length: number): string {
  return text && text.length > length ? `${text.slice(0, length - 1)}…` : (text ?? "");
}
