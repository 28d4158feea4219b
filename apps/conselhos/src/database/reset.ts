import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { loadConfig } from "pg2delta";
import { hasCode, messageOf } from "pg2delta/kit";
import { rememberActIds } from "./act-ids.js";
import { backUp } from "./backup.js";
import { publishUrl, suppliedUrl, URL_VARIABLE } from "./env-file.js";
import { hasHome, homePath } from "./local.js";
import { withLock } from "./lock.js";
import { type Database, openDatabase, serverOf, stopServer } from "./open.js";
import { CONFIG_FILE, type Project, requireConsent, timestamp } from "./project.js";
import { readPrivateRecord, recordPath, removeRecord } from "./record.js";

interface Reset {
  backup: string | null;
  /** The new names of what was moved aside. */
  moved: string[];
  /** A supplied database is never emptied. */
  database: "removed" | "kept";
}

/** Starts the project over. Nothing is deleted unless a backup of it was just made, and bronze stays. */
export async function reset(project: Project, { yes }: { yes?: boolean } = {}): Promise<Reset> {
  const supplied = suppliedUrl(project) !== undefined;
  const lake = await lakeOf(project);
  const question = supplied
    ? "Back up your database, leave it as it is, and move the lake aside?"
    : "Back up the database, remove it, and move the lake aside?";
  await requireConsent(project, question, yes);

  const database = supplied ? await openDatabase(project) : await openIfAvailable(project);
  const backup = database ? (await backUp(project, database, "reset")).file : null;
  await rememberActIds(project, database?.url);
  const suffix = `-before-reset-${timestamp()}`;
  const moved: string[] = [];
  const moveAside = (path: string): void => {
    renameSync(path, path + suffix);
    moved.push(path + suffix);
  };

  return withLock(project, async () => {
    if (lake?.includes("://")) project.logger?.warn(`the lake at ${lake} stays; name a new one in ${CONFIG_FILE}`);
    else if (lake && existsSync(lake)) moveAside(lake);
    if (supplied) return { backup, moved, database: "kept" };

    const record = readPrivateRecord(project);
    const server = record && serverOf(project, record);
    if (server && backup) {
      await stopServer(server);
      await server.destroy();
      removeRecord(project);
    } else {
      if (server) await stopServer(server).catch((error) => project.logger?.warn(messageOf(error).split("\n")[0]));
      if (hasHome(project)) moveAside(homePath(project));
      if (existsSync(recordPath(project))) moveAside(recordPath(project));
    }
    await publishUrl(project, undefined);
    return { backup, moved, database: "removed" };
  });
}

/** Reset is also the way out when the database is lost, so that alone does not stop it. */
async function openIfAvailable(project: Project): Promise<Database | undefined> {
  try {
    return await openDatabase(project);
  } catch (error) {
    if (!hasCode(error, "NOT_FOUND", "CONNECTION_FAILED")) throw error;
    project.logger?.warn(`no backup can be made, so nothing is deleted: ${error.message}`);
    return undefined;
  }
}

async function lakeOf({ folder }: Project): Promise<string | undefined> {
  const file = join(folder, CONFIG_FILE);
  if (!existsSync(file)) return undefined;
  // The URL plays no part here, and there may be none.
  return (await loadConfig(file, { ...process.env, [URL_VARIABLE]: "postgresql://" })).lake;
}
