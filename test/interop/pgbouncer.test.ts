import { spawn } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { serverAccount } from "../../apps/conselhos/src/database/account.js";
import { withSelection } from "../../src/commands/no-file.js";
import { freePort } from "../support/cluster.js";
import { connect, until } from "../support/fixtures.js";
import { createPipeline } from "../support/pipeline.js";

/** A pipeline whose URL leads through a PgBouncer of its own. */
async function pooled(settings) {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text); insert into t values (1, 'a')");
  const port = await freePort();
  // PgBouncer refuses to run as root, so another account must be able to read this.
  const folder = mkdtempSync("/tmp/pg2delta-pgbouncer-");
  chmodSync(folder, 0o755);
  const all = { listen_addr: "127.0.0.1", listen_port: port, unix_socket_dir: "", auth_type: "any", ...settings };
  const lines = [
    "[databases]",
    `${p.name} = host=127.0.0.1 port=${new URL(p.url).port} user=postgres`,
    "[pgbouncer]",
    ...Object.entries(all).map(([name, value]) => `${name} = ${value}`),
  ];
  writeFileSync(`${folder}/pgbouncer.ini`, `${lines.join("\n")}\n`, { mode: 0o644 });
  const child = spawn("pgbouncer", [`${folder}/pgbouncer.ini`], {
    ...(await serverAccount()),
    stdio: ["ignore", "ignore", "pipe"],
  });
  onTestFinished(() => {
    child.kill("SIGKILL");
    rmSync(folder, { recursive: true });
  });
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  await until(() => log.includes("process up"));
  const url = `postgresql://postgres@127.0.0.1:${port}/${p.name}`;
  p.mirror("t", {}, { source: { url } });
  return Object.assign(p, { pooledSession: () => connect(url) });
}

const BOUNCED = {
  exitCode: 2,
  message: expect.stringMatching("transaction pooler"),
  remedy: expect.stringMatching("direct connection"),
};

describe("PgBouncer", () => {
  it("works in session mode", async () => {
    const p = await pooled({ pool_mode: "session" });
    await p.sync();
    expect(await p.step("t", "update t set v = 'b'")).toMatchObject({ strategy: "incremental", updated: 1 });
  });

  it("needs a second session", async () => {
    const p = await pooled({ pool_mode: "session", default_pool_size: 1 });
    expect(await p.failure()).toMatchObject({ exitCode: 2, message: expect.stringMatching("no second session") });
  });

  it.each([
    { pool_mode: "transaction" },
    { pool_mode: "statement" },
    { pool_mode: "transaction", default_pool_size: 1 },
  ])("is refused with %j, and its other clients get none of our settings", async (settings) => {
    const p = await pooled({ ...settings, ignore_startup_parameters: "options" });
    expect(await p.failure()).toMatchObject(BOUNCED);
    await expect(withSelection(p.config, { schemas: ["public"] })).rejects.toMatchObject(BOUNCED);
    expect(await p.confirmed()).toBeUndefined();
    expect(await (await p.pooledSession()).sql("show row_security")).toEqual([{ row_security: "on" }]);
  });

  it.each(["status", "load", "load --status"])("is refused by %s before any setting is made", async (command) => {
    const p = await pooled({ pool_mode: "transaction", default_pool_size: 1, ignore_startup_parameters: "options" });
    const files = { data: { url: "data-{yyyy}-{mm}.csv", since: "2024-01", table: "data" } };
    p.mirror("t", {}, { source: { url: p.config.source.url }, files });
    const { code, stderr } = await p.run(...command.split(" "));
    expect([code, stderr]).toEqual([command === "status" ? 3 : 2, expect.stringMatching("transaction pooler")]);
    const changed = "select name from pg_settings where source = 'session' and name <> 'application_name'";
    expect(await (await p.pooledSession()).sql(changed)).toEqual([]);
  });

  it.each([2, 3])("is refused in transaction mode when it takes %i warm connections in turn", async (count) => {
    const p = await pooled({ pool_mode: "transaction", server_round_robin: 1, ignore_startup_parameters: "options" });
    const clients = await Promise.all(Array.from({ length: count }, p.pooledSession));
    for (const statement of ["begin", "commit"]) for (const { sql } of clients) await sql(statement);
    expect(await p.failure()).toMatchObject(BOUNCED);
  });
});
