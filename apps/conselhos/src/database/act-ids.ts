// An ato_id is cited with old lake versions, so it must never come to mean another act. A restore or a reset turns
// the sequence back; the highest id ever given is therefore kept outside the database, beside the backups.
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { type Connection, hasCode, messageOf, withConnection } from "pg2delta/kit";
import { curate } from "../model.js";
import { readIfPresent, writePrivateText } from "./files.js";
import { CONFIG_FILE, dataPath, type Project } from "./project.js";

/** Records the highest id that the database or any lake version has had. Call it before either is replaced. */
export async function rememberActIds(project: Project, url?: string): Promise<void> {
  const inLakes = await highestInLakes(project).catch((error) => {
    if (hasCode(error, "ABORTED")) throw error;
    project.logger?.warn(`the act ids of the lake could not be read: ${messageOf(error)}`);
    return 0;
  });
  const highest = Math.max(inLakes, url ? await withConnection(url, project, highestGiven) : 0);
  if (highest > remembered(project)) await writePrivateText(pathOf(project), `${highest}\n`);
}

/** Moves the sequence past the recorded id. Every command does it, so an interrupted restore cannot skip it. */
export async function skipUsedActIds(project: Project, connection: Connection): Promise<void> {
  const used = remembered(project);
  if (used === 0 || (await highestGiven(connection)) >= used) return;
  await curate(connection, async () => {
    const highest = Math.max(used, await highestGiven(connection));
    await connection.query("select setval(pg_get_serial_sequence('public.ato', 'id'), $1)", [highest]);
  });
}

function pathOf(project: Project): string {
  return dataPath(project, "backups", "last-ato-id");
}

function remembered(project: Project): number {
  const text = readIfPresent(pathOf(project)) ?? "0";
  if (/^\d{1,10}$/.test(text.trim())) return Number(text);
  throw new Pg2DeltaError("CONFIG_INVALID", `${pathOf(project)} does not hold a number`, {
    remedy: "Write in it a number that no ato_id has exceeded.",
  });
}

async function highestGiven(connection: Connection): Promise<number> {
  const { id } = await connection.one<{ id: number | null }>(
    `select case when to_regclass('public.ato') is not null
       then pg_sequence_last_value(pg_get_serial_sequence('public.ato', 'id')::regclass)::integer end as id`,
  );
  return id ?? 0;
}

/** The lake, and those that resets moved aside. They outlive a database that was lost. */
async function highestInLakes({ folder }: Project): Promise<number> {
  if (!existsSync(join(folder, CONFIG_FILE))) return 0;
  const { highestActId, loadPipeline } = await import("../report/lake.js");
  const config = await loadPipeline(folder);
  const { lake: current = "" } = config;
  const parent = dirname(current);
  const earlier = (existsSync(parent) ? readdirSync(parent) : [])
    .filter((name) => name.startsWith(`${basename(current)}-before-reset-`))
    .map((name) => join(parent, name));
  let highest = 0;
  for (const lake of [current, ...earlier]) highest = Math.max(highest, await highestActId({ ...config, lake }));
  return highest;
}
