import type { Runtime } from "pg2delta";
import { type Connection, plural } from "pg2delta/kit";

/** Runs `work` on the current folder's council database. */
export async function withCouncilDatabase<T>(
  runtime: Runtime,
  work: (connection: Connection, url: string) => Promise<T>,
): Promise<T> {
  const { withDatabase } = await import("../../database/database.js");
  return withDatabase(runtime, work);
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
