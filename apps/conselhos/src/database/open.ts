import { setTimeout } from "node:timers/promises";
import { Pg2DeltaError } from "pg2delta";
import { type Connection, hasCode, MINUTE, withConnection } from "pg2delta/kit";
import { clientInvocation } from "./clients.js";
import { DockerServer } from "./docker.js";
import { publishUrl, suppliedUrl, URL_VARIABLE } from "./env-file.js";
import { LocalServer } from "./local.js";
import { withLock } from "./lock.js";
import type { Project } from "./project.js";
import {
  type DatabaseRecord,
  type PrivateRecord,
  privateUrl,
  readPrivateRecord,
  readRecord,
  unavailable,
  writeRecord,
} from "./record.js";
import { freePort, type PrivateServer } from "./server.js";

/** A database that accepts connections. */
export interface Database extends Pick<PrivateServer, "client"> {
  kind: DatabaseRecord["kind"];
  url: string;
  /** Who and where, without the password. */
  address: string;
  major: number;
}

export function serverOf(project: Project, record: PrivateRecord): PrivateServer {
  return record.kind === "local" ? new LocalServer(project, record) : new DockerServer(record);
}

/** The user's database, else the recorded one, started if it was stopped. Never creates one. */
export async function openDatabase(project: Project): Promise<Database> {
  const url = suppliedUrl(project);
  if (url) {
    const { address, major } = await withConnection(url, project, identify);
    return { kind: "supplied", url, address, major, client: (name) => clientInvocation(project, name, { url, major }) };
  }
  const record = readyRecord(project);
  // The usual case costs one connection: no lock, and no other program.
  if (record.kind === "docker" || (await serverOf(project, record).isRunning())) {
    const database = await connect(project, record).catch((error) => {
      if (hasCode(error, "ABORTED")) throw error;
    });
    if (database) return database;
  }
  return withLock(project, async () => connect(project, await startServer(project, readyRecord(project))));
}

/** Returns once the server accepts connections, with the record as it then stands. Call it under the lock. */
export async function startServer(project: Project, recorded: PrivateRecord): Promise<PrivateRecord> {
  const server = serverOf(project, recorded);
  const deadline = Date.now() + MINUTE;
  // A server that is running may be on its way up, or on its way down.
  for (let record = recorded; ; await setTimeout(100, undefined, { signal: project.signal })) {
    if (!(await server.isRunning())) {
      const port = await freePort(record.port);
      if (port !== record.port) {
        project.logger?.info(`Port ${record.port} is taken; the database moves to port ${port}`);
        record = { ...record, port };
        await writeRecord(project, record);
      }
      if (record.ready) project.logger?.info("Starting the database");
      await server.start(port);
    }
    try {
      await withConnection(privateUrl(record, "postgres"), project, identify);
      return record;
    } catch (error) {
      if (!hasCode(error, "CONNECTION_FAILED") || Date.now() > deadline) throw error;
    }
  }
}

/** Stops the private database, and tells whether it was running. A supplied one is not ours to stop. */
export async function stopDatabase(project: Project): Promise<boolean> {
  const record = readPrivateRecord(project);
  return record !== undefined && withLock(project, () => stopServer(serverOf(project, record)));
}

export async function stopServer(server: PrivateServer): Promise<boolean> {
  const running = await server.isRunning();
  if (running) await server.stop();
  return running;
}

function readyRecord(project: Project): PrivateRecord {
  const record = readRecord(project);
  if (record?.kind === "supplied") {
    throw unavailable(
      `it is ${record.address}, and ${URL_VARIABLE} is not set`,
      `Export ${URL_VARIABLE} again, or put it in .env.`,
    );
  }
  if (record?.ready) return record;
  const problem = record
    ? "the database's set-up was interrupted"
    : `there is no council database in ${project.folder}`;
  throw new Pg2DeltaError("NOT_FOUND", problem, {
    remedy: `Run \`make cdc\` or \`conselhos setup\` in the project's folder, or set ${URL_VARIABLE}.`,
  });
}

async function connect(project: Project, record: PrivateRecord): Promise<Database> {
  const url = privateUrl(record);
  const identity = await withConnection(url, project, identify).catch((error) => {
    throw hasCode(error, "CONFIG_INVALID") ? unavailable(error.message, "Someone dropped or renamed it.") : error;
  });
  await publishUrl(project, url);
  const server = serverOf(project, record);
  return { kind: record.kind, url, ...identity, client: (name, terminal) => server.client(name, terminal) };
}

async function identify(connection: Connection): Promise<{ address: string; major: number }> {
  const sql = "select current_setting('server_version_num')::integer / 10000 as major";
  return { address: connection.label, ...(await connection.one<{ major: number }>(sql)) };
}
