import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { DeltaTable } from "../../../../src/delta/table.js";
import { hasPostgresPrograms } from "../../../../test/support/cluster.js";
import { createDatabase } from "../../../../test/support/fixtures.js";
import { backUp, restore } from "../../src/database/backup.js";
import { openDatabase, stopDatabase } from "../../src/database/open.js";
import { reset } from "../../src/database/reset.js";
import { setUp } from "../../src/database/setup.js";
import { releasedDatabase } from "../support.js";
import { newProject, read, value } from "./support.js";

const CLASSIFICATIONS = "select md5(string_agg(c::text, '' order by c::text)) from classificacao c";
const REVIEWERS = "select count(*)::integer from revisor where not sintetico";
const ADD_REVIEWER = "insert into revisor (nome, tipo) values (random()::text, 'HUMANO')";

const ADD_ACT = `insert into ato (origem, id_dou, orgao_id, data_publicacao)
  values ('DOU', random()::text, 1, '2026-01-01') returning id`;

function put({ folder }, path) {
  mkdirSync(join(folder, path), { recursive: true });
  writeFileSync(join(folder, path, "file"), path);
}

describe.skipIf(!hasPostgresPrograms)("backups", () => {
  it("are restored all or nothing, after asking, and what they replace is kept", async () => {
    const project = newProject();
    const database = await setUp(project, { demo: true });
    await expect(restore(project, { yes: true })).rejects.toThrow("there is no backup in");
    const classifications = await value(database, CLASSIFICATIONS);
    const { file } = await backUp(project, database);
    expect(statSync(file).mode & 0o77).toBe(0);
    expect(await value(database, ADD_ACT)).toBe(312);
    await value(database, `${ADD_REVIEWER}; create table later (ato_id integer references ato)`);

    await expect(restore(project)).rejects.toMatchObject({ code: "USAGE" });
    await expect(restore({ ...project, confirm: async () => false })).rejects.toThrow("cancelled");
    const whole = readFileSync(file);
    const bad = join(project.folder, "bad.dump");
    for (const content of ["<html>", whole.subarray(0, whole.length >> 1), whole.subarray(0, -20)]) {
      writeFileSync(bad, content);
      await expect(restore(project, { file: bad, yes: true })).rejects.toThrow(/^pg_restore failed/);
      expect(await value(database, REVIEWERS)).toBe(1);
    }

    const restored = await restore({ ...project, confirm: async () => true });
    expect(restored.file).toBe(file);
    expect(await value(database, REVIEWERS)).toBe(0);
    expect(await value(database, "select to_regclass('later')")).toBeNull();
    expect(await value(database, CLASSIFICATIONS)).toBe(classifications);
    expect(await value(database, ADD_ACT), "an id is never given twice").toBe(313);
    await restore(project, { file: restored.previous, yes: true });
    expect(await value(database, REVIEWERS)).toBe(1);
  });

  it("carry the work across a reset, and across the loss of the cluster", async () => {
    const project = newProject();
    await value(await setUp(project), ADD_REVIEWER);
    put(project, "data/bronze");
    put(project, "data/silver");
    await expect(reset(project)).rejects.toMatchObject({ code: "USAGE" });
    expect(existsSync(join(project.folder, "data/silver"))).toBe(true);

    const { backup, moved } = await reset(project, { yes: true });
    expect(readdirSync(join(project.folder, "data")).sort()).toEqual([
      "backups",
      "bronze",
      expect.stringMatching(/^silver-before-reset-/),
    ]);
    expect(readFileSync(join(moved[0], "file"), "utf8")).toBe("data/silver");
    expect(read(project, ".env")).toBe("");
    expect(await restore(project)).toEqual({ file: backup, previous: null });
    expect(await value(await openDatabase(project), REVIEWERS)).toBe(1);

    // Only the lake knows of this act: it is in no backup, its database is lost, and a later version deleted it.
    const id = await value(await openDatabase(project), ADD_ACT);
    const acts = await DeltaTable.create(join(project.folder, "data/silver/atos"), {
      columns: { ato_id: "integer" },
      key: ["ato_id"],
    });
    await (await acts.merge({ upsert: [{ ato_id: id }] })).table.merge({ delete: [{ ato_id: id }] });
    await stopDatabase(project);
    rmSync(join(project.folder, "data/postgres/cluster/global/pg_control"));
    await expect(setUp(project)).rejects.toThrow(/did not start:\n.*pg_control/s);
    const second = await reset(project, { yes: true });
    expect(second.backup).toBeNull();
    expect(existsSync(join(second.moved[1], "cluster/base"))).toBe(true);
    await restore(project);
    expect(await value(await openDatabase(project), REVIEWERS)).toBe(1);
    expect(await value(await openDatabase(project), ADD_ACT)).toBe(id + 1);
  });

  it("touch only what they name in a supplied database, which a reset never empties", async () => {
    const project = newProject();
    vi.stubEnv("CONSELHOS_DATABASE_URL", (await createDatabase()).url);
    const foreign = await backUp(project, await openDatabase(project));
    const database = await setUp(project);
    await expect(restore(project, { file: foreign.file, yes: true })).rejects.toThrow("not a backup of a council");

    await backUp(project, database);
    await value(database, `${ADD_REVIEWER}; create table other as select 7; create view blocker as table revisor`);
    await expect(restore(project, { yes: true })).rejects.toThrow(/^psql failed.*blocker/s);
    expect(await reset(project, { yes: true })).toMatchObject({ database: "kept" });
    expect(await value(database, REVIEWERS)).toBe(1);

    await value(database, "drop view blocker");
    const earlier = readdirSync(join(project.folder, "data/backups")).sort()[1];
    await restore(project, { file: join(project.folder, "data/backups", earlier), yes: true });
    expect([await value(database, REVIEWERS), await value(database, "table other")]).toEqual([0, 7]);
  });

  it.each([2, 3])("of %i migrations are restored over a supplied database, and migrated", async (migrations) => {
    const project = newProject();
    vi.stubEnv("CONSELHOS_DATABASE_URL", (await releasedDatabase(migrations)).url);
    const { file } = await backUp(project, await openDatabase(project));
    const database = await setUp(project);
    expect(await value(database, ADD_ACT)).toBe(1);
    await restore(project, { file, yes: true });
    expect([await value(database, "select count(*)::integer from edicao"), await value(database, ADD_ACT)]).toEqual([
      0, 2,
    ]);
  });
});
