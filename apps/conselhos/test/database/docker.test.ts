import { chownSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it, vi } from "vitest";
import { parse } from "yaml";
import { hasPostgresPrograms } from "../../../../test/support/cluster.js";
import { tempFolder } from "../../../../test/support/fixtures.js";
import { serverAccount } from "../../src/database/account.js";
import { restore } from "../../src/database/backup.js";
import { DOCKER_MAJOR } from "../../src/database/docker.js";
import { openDatabase, stopDatabase } from "../../src/database/open.js";
import { reset } from "../../src/database/reset.js";
import { setUp } from "../../src/database/setup.js";
import { mockProgram, newProject, value } from "./support.js";

vi.mock("../../src/database/choose.js", () => ({
  choosePostgres: async () => ({ kind: "docker", major: 18 }),
}));

it("publishes the recorded version's image on loopback alone", () => {
  const { postgres } = parse(readFileSync("docker-compose.yml", "utf8")).services;
  expect(postgres.image).toBe(`postgres:${DOCKER_MAJOR}`);
  expect(postgres.ports).toEqual([expect.stringMatching(/^127\.0\.0\.1:/)]);
});

it.skipIf(!hasPostgresPrograms)("runs the database through Compose, and never replaces a lost volume", async () => {
  const volume = tempFolder();
  const { uid, gid } = await serverAccount();
  if (uid) chownSync(volume, uid, gid);
  const project = newProject();
  const bin = join(project.folder, "bin");
  const docker = () => mockProgram(bin, "docker", 'exec "$MOCK_NODE" "$MOCK_DOCKER" "$@"');
  const MOCK_DOCKER = resolve("apps/conselhos/test/database/mock-docker.mjs");
  const env = { PATH: bin, MOCK_DOCKER, MOCK_NODE: process.execPath, MOCK_VOLUME: volume };
  for (const entry of Object.entries({ ...env, MOCK_PROGRAMS: process.env.PG_BIN })) vi.stubEnv(...entry);
  docker();

  const database = await setUp(project);
  expect(database.kind).toBe("docker");
  await value(database, "create table mine as select 7");
  expect(await stopDatabase(project)).toBe(true);

  rmSync(join(bin, "docker"));
  await expect(setUp(project)).rejects.toThrow("no Docker engine answers");
  docker();
  renameSync(join(volume, "data"), join(volume, "away"));
  await expect(setUp(project)).rejects.toThrow(/Docker volume conselhos-\w+_data is gone/);
  renameSync(join(volume, "away"), join(volume, "data"));

  await reset(project, { yes: true });
  expect(existsSync(join(volume, "data"))).toBe(false);
  await restore(project);
  expect(await value(await openDatabase(project), "table mine")).toBe(7);
});
