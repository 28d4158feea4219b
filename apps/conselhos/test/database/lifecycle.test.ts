import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { loadConfig } from "../../../../src/config/load.js";
import { hasPostgresPrograms } from "../../../../test/support/cluster.js";
import { createDatabase, runCommand } from "../../../../test/support/fixtures.js";
import { splitPassword } from "../../src/database/clients.js";
import { publishUrl, suppliedUrl } from "../../src/database/env-file.js";
import { openDatabase, stopDatabase } from "../../src/database/open.js";
import { readRecord, writeRecord } from "../../src/database/record.js";
import { reset } from "../../src/database/reset.js";
import { setUp } from "../../src/database/setup.js";
import { newProject, read, value } from "./support.js";

const ACTS = "select count(*)::integer from ato";
const configuredUrl = async ({ folder }) => (await loadConfig(join(folder, "pg2delta.yaml"))).source.url;

describe.skipIf(!hasPostgresPrograms)("the private database", () => {
  it("is created once by two commands that race, fit for decoding and closed to others", async () => {
    const project = newProject();
    const setup = () => runCommand("conselhos", ["setup", "--demo", "--json"], { cwd: project.folder });
    const runs = await Promise.all([setup(), setup()]);
    expect(runs.map(({ stdout }) => JSON.parse(stdout).created).sort()).toEqual([false, true]);

    const database = await openDatabase(project);
    const { password } = readRecord(project);
    expect(JSON.stringify(runs)).not.toContain(password);
    expect(await value(database, ACTS)).toBe(311);
    expect(await value(database, "show wal_level")).toBe("logical");
    expect(await value(database, "show listen_addresses")).toBe("127.0.0.1");
    expect(await value(database, "show max_slot_wal_keep_size")).toBe("10GB");
    expect(await value(database, "select lower('RESOLUÇÃO')")).toBe("resolução");
    await expect(value({ url: database.url.replace(password, "x") }, ACTS)).rejects.toThrow(/authentication failed/);
    for (const path of [".env", "data/database.json"]) expect(statSync(join(project.folder, path)).mode & 0o77).toBe(0);
    expect(await configuredUrl(project)).toBe(database.url);

    const psql = await runCommand("conselhos", ["psql", "--", "-Atc", ACTS], { cwd: project.folder });
    expect(psql).toMatchObject({ code: 0, stdout: "311\n" });
  });

  it("restarts after a stop, gets no demo later, and a copy of it runs on a port of its own", async () => {
    const project = newProject();
    const first = await setUp(project);
    expect([await stopDatabase(project), await stopDatabase(project)]).toEqual([true, false]);
    // As after a power cut, when another program has got the server's pid.
    const cluster = join(project.folder, "data/postgres/cluster");
    writeFileSync(join(cluster, "postmaster.pid"), `${process.pid}\n${cluster}\n`);
    expect(await setUp(project, { demo: true })).toMatchObject({ url: first.url, created: false });
    expect(await value(first, ACTS)).toBe(0);

    const copy = newProject();
    execFileSync("cp", ["-R", `${project.folder}/.`, copy.folder]);
    const copied = await setUp(copy);
    expect(copied.url).not.toBe(first.url);
    expect(await configuredUrl(copy)).toBe(copied.url);
    expect(await value(copied, "show data_directory")).toBe(realpathSync(join(copy.folder, "data/postgres/cluster")));
  });

  it("resumes a set-up that was interrupted, demo included", async () => {
    const project = newProject();
    const controller = new AbortController();
    const logger = { ...project.logger, info: (message) => /^Creating/.test(message) && controller.abort() };
    await expect(setUp({ ...project, logger, signal: controller.signal }, { demo: true })).rejects.toThrow(
      "interrupted",
    );
    await expect(openDatabase(project)).rejects.toThrow("the database's set-up was interrupted");
    expect(await value(await setUp(project, { demo: true }), ACTS)).toBe(311);
  });

  it("is never replaced when its files, its programs or its record are gone", async () => {
    const project = newProject();
    const database = await setUp(project);
    const record = readRecord(project);
    await stopDatabase(project);

    for (const [path, reason] of [
      ["data/postgres", /cluster is gone/],
      ["data/database.json", /database.json is gone/],
    ]) {
      const original = join(project.folder, path);
      renameSync(original, `${original}.away`);
      await expect(setUp(project, { demo: true })).rejects.toThrow(reason);
      expect(existsSync(original)).toBe(false);
      renameSync(`${original}.away`, original);
    }
    await writeRecord(project, { ...record, major: 99 });
    await expect(setUp(project)).rejects.toThrow("it needs Postgres 99");
    writeFileSync(join(project.folder, "data/database.json"), "{");
    await expect(setUp(project)).rejects.toThrow("database.json is damaged");

    // The same version in another folder will do.
    await writeRecord(project, { ...record, programs: join(project.folder, "uninstalled") });
    expect((await setUp(project)).url).toBe(database.url);
  });

  it.runIf(process.getuid() === 0)(
    "lives outside a folder that only root can enter, where a copy cannot take it",
    async () => {
      const project = newProject({ closed: true });
      await setUp(project);
      const home = realpathSync(join(project.folder, "data/postgres"));
      const copy = newProject({ closed: true });
      execFileSync("cp", ["-RP", `${project.folder}/.`, copy.folder]);
      await expect(setUp(copy)).rejects.toThrow("of which this is a copy");
      expect(await reset(copy, { yes: true })).toMatchObject({ backup: null });
      expect(await stopDatabase(project)).toBe(true);
      await reset(project, { yes: true });
      expect(home).toMatch(/^\/var\/lib\/conselhos\/\w+$/);
      expect(project.messages.join("\n")).toContain(`links to ${home}`);
      expect(existsSync(home)).toBe(false);
    },
  );
});

describe("a supplied database", () => {
  it("is migrated, gets no demo, and is not replaced when the variable is forgotten", async () => {
    const project = newProject();
    const { url } = await createDatabase();
    vi.stubEnv("CONSELHOS_DATABASE_URL", url.replace("@", ":secret@"));
    const database = await setUp(project, { demo: true });
    expect(database).toMatchObject({ kind: "supplied", created: false });
    expect(await value(database, ACTS)).toBe(0);
    expect(read(project, "data/database.json")).not.toContain("secret");

    vi.stubEnv("CONSELHOS_DATABASE_URL", undefined);
    await expect(setUp(project)).rejects.toThrow("CONSELHOS_DATABASE_URL is not set");
    writeFileSync(join(project.folder, ".env"), `CONSELHOS_DATABASE_URL="${url}"\r\n`);
    expect((await setUp(project)).url).toBe(url);
  });

  it("is never taken from DATABASE_URL, and no command but setup creates one", async () => {
    const project = newProject();
    vi.stubEnv("DATABASE_URL", (await createDatabase()).url);
    await expect(openDatabase(project)).rejects.toThrow("there is no council database in");
    expect(existsSync(join(project.folder, "data"))).toBe(false);
  });

  it("leaves the folder's own pipeline alone", async () => {
    const project = newProject();
    vi.stubEnv("CONSELHOS_DATABASE_URL", (await createDatabase()).url);
    mkdirSync(join(project.folder, "sql/lake"), { recursive: true });
    writeFileSync(join(project.folder, "sql/lake/atos.sql"), "mine");
    await setUp(project);
    expect(read(project, "sql/lake/atos.sql")).toBe("mine");
  });
});

describe(".env", () => {
  it("tells our URL from the user's without the record, and keeps the user's lines", async () => {
    const project = newProject();
    const path = join(project.folder, ".env");
    writeFileSync(path, "# mine\nALERT_URL=a\nCONSELHOS_DATABASE_URL=");
    await publishUrl(project, "postgresql://first");
    await publishUrl(project, "postgresql://second");
    expect(suppliedUrl(project)).toBeUndefined();
    vi.stubEnv("CONSELHOS_DATABASE_URL", "postgresql://second");
    expect(suppliedUrl(project)).toBeUndefined();
    vi.unstubAllEnvs();

    const published = read(project, ".env");
    await publishUrl(project, undefined);
    expect(read(project, ".env")).toBe("# mine\nALERT_URL=a\n");

    rmSync(path);
    writeFileSync(path, published.replace("second", "theirs"));
    await publishUrl(project, "postgresql://third");
    expect(suppliedUrl(project)).toBe("postgresql://theirs");
  });
});

it.each([
  ["postgresql://u:p%40ss@h:1/d", "postgresql://u@h:1/d", "p@ss"],
  ["postgresql://u:a@b:c@h/d?sslmode=require", "postgresql://u@h/d?sslmode=require", "a@b:c"],
  ["postgresql:///d?password=a%26b&host=/tmp", "postgresql:///d?host=/tmp", "a&b"],
  ["postgresql://h:1/d?user=a@b&password=p", "postgresql://h:1/d?user=a@b", "p"],
  ["postgresql://u@h:1/d", "postgresql://u@h:1/d", undefined],
])("keeps the password of %s off a command line", (url, rest, password) => {
  expect(splitPassword(url)).toEqual({ rest, password });
});
