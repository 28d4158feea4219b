import { execFile } from "node:child_process";
import { appendFileSync, chownSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

const run = promisify(execFile);

export function freePort(): Promise<number> {
  return new Promise((resolve) => {
    const probe = createServer().listen(0, "127.0.0.1", () => {
      const { port } = probe.address();
      probe.close(() => resolve(port));
    });
  });
}

/** A throw-away Postgres on loopback. `url` has no database name. */
export async function startCluster(settings = {}) {
  const bin = process.env.PG_BIN ?? join("/usr/lib/postgresql", readdirSync("/usr/lib/postgresql").at(-1), "bin");
  const home = mkdtempSync(join(tmpdir(), "pg2delta-test-"));
  const data = join(home, "db");
  const owner = {};
  if (process.getuid() === 0) {
    owner.uid = Number((await run("id", ["-u", "postgres"])).stdout);
    owner.gid = Number((await run("id", ["-g", "postgres"])).stdout);
    chownSync(home, owner.uid, owner.gid);
  }
  const tool = (name, ...args) => run(join(bin, name), args, { ...owner, cwd: home });
  const port = await freePort();
  await tool("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N");
  // As on an old server, 32-bit and 64-bit transaction ids differ.
  await tool("pg_resetwal", "-D", data, "--epoch=2");
  const all = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: home,
    wal_level: "logical",
    max_replication_slots: 40,
    max_prepared_transactions: 4,
    fsync: "off",
    ...settings,
  };
  const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`);
  appendFileSync(join(data, "postgresql.conf"), lines.join(""));
  const start = () => tool("pg_ctl", "-D", data, "-l", join(home, "log"), "-w", "start");
  const halt = (mode = "fast") => tool("pg_ctl", "-D", data, "-m", mode, "-w", "stop");
  await start();
  const stop = async () => {
    await halt("immediate").catch(() => {});
    rmSync(home, { recursive: true, force: true });
  };
  return { url: `postgresql://postgres@127.0.0.1:${port}`, port, home, data, owner, tool, start, halt, stop };
}
