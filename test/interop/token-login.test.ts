// source.password_command, on a primary and a standby that demand a password.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hasPostgresPrograms, startCluster, startStandby } from "../support/cluster.js";
import { staging } from "../support/ranges.js";

const TOKEN = "db:5432/?Action=connect&Signature=hush%2F";

test.skipIf(!hasPostgresPrograms)("every connection asks the command, and its answer is nowhere", async () => {
  const primary = await startCluster({ log_connections: "on" });
  onTestFinished(primary.stop);
  const p = await staging({}, {}, {}, { server: primary.url });
  await p.sql(`create role by_token login superuser password '${TOKEN}'`);
  const hba = join(primary.data, "pg_hba.conf");
  writeFileSync(hba, `host all by_token 127.0.0.1/32 scram-sha-256\n${readFileSync(hba)}`);
  await p.sql("select pg_reload_conf()");
  const standby = await startStandby(primary);
  onTestFinished(standby.stop);

  writeFileSync(join(p.folder, "token"), `${TOKEN}\n`);
  const month = new Date().toISOString().slice(0, 7);
  writeFileSync(join(p.folder, `${month}.csv`), "id\n1\n");
  const urlOf = (server) => `${server.url.replace("postgres@", "by_token:outdated@")}/${p.name}`;
  const password_command = 'echo "$PGUSER@$PGHOST:$PGPORT" >> asked; cat token';
  p.mirror(
    "t",
    { file_size: "8kB" },
    {
      source: { url: urlOf(primary), replica: urlOf(standby), password_command },
      files: { data: { url: "{yyyy}-{mm}.csv", since: month, table: "raw.data" } },
      on_change: "env; cat",
    },
  );
  let output = "";
  for (const command of ["stage --parts 3", "stage --part 1", "sync", "status", "load"]) {
    const { code, stdout, stderr } = await p.run(...command.split(" "), "--verbose", "--json");
    expect(code, stderr).toBe(0);
    output += stdout + stderr;
    for (const entry of readdirSync(p.lake, { recursive: true, withFileTypes: true }))
      if (entry.isFile()) output += readFileSync(join(entry.parentPath, entry.name), "latin1");
  }
  await p.expectEqual("t");
  expect(output).toMatch("wrote range");
  expect(output).not.toMatch("hush");
  const asked = readFileSync(join(p.folder, "asked"), "utf8").split("\n");
  for (const { home, port } of [primary, standby]) {
    const logins = readFileSync(join(home, "log"), "utf8").match(/connection authorized: user=by_token/g);
    expect(asked.filter((line) => line === `by_token@127.0.0.1:${port}`)).toHaveLength(logins.length);
  }

  writeFileSync(join(p.folder, "token"), "hush, but expired");
  const refused = await p.run("sync", "--verbose");
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("what source.password_command prints") });
  expect(refused.stderr).not.toMatch("hush");
});
