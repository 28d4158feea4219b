import { execFile } from "node:child_process";
import { appendFileSync, chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { canEnter, serverAccount } from "../../apps/conselhos/src/database/account.js";
import { findServerPrograms } from "../../apps/conselhos/src/database/programs.js";
import { freePort } from "../../apps/conselhos/src/database/server.js";

export { freePort };

const run = promisify(execFile);

/** False where only Docker answers. A test that calls `startCluster` skips then: `it.skipIf(!hasPostgresPrograms)`. */
export const hasPostgresPrograms = (await findServerPrograms(process.cwd())) !== undefined;

const SETTINGS = {
  wal_level: "logical",
  max_replication_slots: 40,
  max_prepared_transactions: 4,
  fsync: "off",
  // Each `drop database` scans the buffers, and each new WAL file would be filled with zeros.
  shared_buffers: "32MB",
  wal_init_zero: "off",
};

/** A throw-away Postgres on loopback, from the programs that the product would use. `url` has no database name. */
export function startCluster(settings = {}) {
  return startServer(settings, async (tool, data) => {
    await tool("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N");
    // As on an old server, 32-bit and 64-bit transaction ids differ.
    await tool("pg_resetwal", "-D", data, "--epoch=2");
  });
}

/** A streaming standby of a cluster from `startCluster`. */
export function startStandby(primary, settings = {}) {
  return startServer(settings, (tool, data) =>
    tool(
      "pg_basebackup",
      "-D",
      data,
      "-d",
      `${primary.url}/postgres`,
      "--write-recovery-conf",
      "--checkpoint=fast",
      "-N",
    ),
  );
}

async function startServer(settings, makeDataFolder) {
  const programs = await findServerPrograms(process.cwd());
  if (!programs) throw new Error("This test needs Postgres's programs; skip it unless hasPostgresPrograms.");
  const owner = await serverAccount();
  // Root's own temporary folder may be closed to the account that runs Postgres.
  const home = mkdtempSync(join((await canEnter(owner, tmpdir())) ? tmpdir() : "/tmp", "pg2delta-test-"));
  if (owner.uid !== undefined) chownSync(home, owner.uid, owner.gid);
  const data = join(home, "db");
  // Without a valid locale, the server does not start on macOS.
  const tool = (name, ...args) =>
    run(join(programs.folder, name), args, { ...owner, cwd: home, env: { ...process.env, LC_ALL: "C" } });
  const port = await freePort();
  await makeDataFolder(tool, data);
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: home, ...SETTINGS, ...settings };
  const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`);
  appendFileSync(join(data, "postgresql.conf"), lines.join(""));
  const start = () => tool("pg_ctl", "-D", data, "-l", join(home, "log"), "-w", "start");
  const halt = (mode = "fast") => tool("pg_ctl", "-D", data, "-m", mode, "-w", "stop");
  await start();
  const stop = async () => {
    await halt("immediate").catch(() => {});
    rmSync(home, { recursive: true, force: true });
  };
  return {
    url: `postgresql://postgres@127.0.0.1:${port}`,
    port,
    bin: programs.folder,
    home,
    data,
    owner,
    tool,
    start,
    halt,
    stop,
  };
}

/** A throw-away Postgres in Docker. It trusts every connection, as the clusters do, so it binds to loopback alone. */
export async function startContainer(major) {
  const { GenericContainer, Wait } = await import("testcontainers");
  const port = await freePort();
  class LoopbackContainer extends GenericContainer {
    async beforeContainerCreated() {
      this.hostConfig.PortBindings = { "5432/tcp": [{ HostIp: "127.0.0.1", HostPort: String(port) }] };
    }
  }
  const container = await new LoopbackContainer(`postgres:${major}`)
    .withEnvironment({ POSTGRES_HOST_AUTH_METHOD: "trust", POSTGRES_INITDB_ARGS: "-E UTF8 --locale=C" })
    .withCommand(["postgres", ...Object.entries(SETTINGS).flatMap(([name, value]) => ["-c", `${name}=${value}`])])
    .withExposedPorts(5432)
    // The first time, it is the image's temporary server that says so.
    .withWaitStrategy(Wait.forLogMessage("ready to accept connections", 2))
    .start();
  return { url: `postgresql://postgres@127.0.0.1:${port}`, stop: () => container.stop() };
}
