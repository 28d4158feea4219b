import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import pg from "pg";
import { inject, onTestFinished, vi } from "vitest";

/** A folder that goes when the test ends. Its name holds a space, as users' folders do. */
export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), "pg2delta test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A session that is closed when the test ends; `sql` returns the last statement's rows. */
export async function connect(url) {
  const client = new pg.Client({ connectionString: url, options: "-c timezone=UTC -c datestyle=ISO" });
  client.on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  const sql = async (text, values?) => [await client.query(text, values)].flat().at(-1).rows;
  return { client, sql };
}

function workerServer() {
  const servers = inject("servers");
  return servers[Number(process.env.VITEST_POOL_ID) % servers.length];
}

/** An empty database that goes, with its slots, when the test ends. */
export async function createDatabase({ server = workerServer(), options = "" } = {}) {
  const name = `t_${randomBytes(5).toString("hex")}`;
  const admin = await connect(`${server}/postgres`);
  // From Postgres 15 on, the default is to copy the template through the WAL, which takes longer.
  const [{ strategy }] = await admin.sql(
    "select case when current_setting('server_version_num')::int >= 150000 then 'strategy file_copy' else '' end as strategy",
  );
  await admin.sql(`create database ${name} ${options} ${strategy}`);
  // A test that stopped its own cluster has nothing left to drop.
  onTestFinished(() => admin.sql(`drop database ${name} with (force)`).then(noop, noop));
  const url = `${server}/${name}`;
  return { name, url, server, ...(await connect(url)) };
}

function noop() {}

/** Starts a built command; `done` resolves to its exit code and output. */
export function startCommand(command, args, { cwd, env, node = [] } = {}) {
  const child = spawn(process.execPath, [...node, resolve(`dist/${command}.cjs`), ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const done = new Promise((finish) => child.on("close", (code, signal) => finish({ code, signal, ...output })));
  return { child, output, done };
}

export function runCommand(command, args, options?) {
  return startCommand(command, args, options).done;
}

/** Waits until `condition` returns something truthy, and returns that. */
export function until(condition) {
  return vi.waitUntil(condition, { timeout: 60_000, interval: 20 });
}
