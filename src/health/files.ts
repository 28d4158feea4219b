/** The freshness of the file series that `load` brings in, from its control tables. */
import type { FileConfig } from "../config/files.js";
import type { Config } from "../config/schema.js";
import { asPg2DeltaError } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { horizonAt, judge } from "./freshness.js";
import type { Activity } from "./report.js";

export async function inspectFiles(connection: Connection, config: Config, file: FileConfig): Promise<Activity> {
  const { fileActivity } = await import("../load/activity.js");
  const now = Date.now();
  try {
    const horizon = file.freshness && new Date(horizonAt(now, file.freshness.every));
    const [found] = await fileActivity(connection, { ...config, files: [file] }, horizon);
    const times = {
      newest: found.newest?.toISOString() ?? null,
      last_success: found.lastSuccess?.toISOString() ?? null,
      last_change: found.lastChanged?.toISOString() ?? null,
    };
    return { name: file.name, ...judge(file.freshness, times, now), ...times };
  } catch (error) {
    if (connection.failure) throw connection.failure;
    return { ...unknownActivity(file), error: asPg2DeltaError(error).toJSON() };
  }
}

export function unknownActivity({ name }: FileConfig): Activity {
  return { name, freshness: null, age_seconds: null, newest: null, last_success: null, last_change: null };
}
