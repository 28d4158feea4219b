import { describe, expect, it } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

async function published() {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'b');
    create table u (id int primary key); create table bare (v int); insert into bare values (1)`);
  const [{ version }] = await p.sql("select current_setting('server_version_num')::int / 10000 as version");
  return Object.assign(p, {
    version,
    use: (names, source = {}) =>
      p.configure(Object.fromEntries(names.map((table) => [table, { table }])), {
        source: { plugin: "pgoutput", ...source },
      }),
    members: async () =>
      (await p.sql("select tablename from pg_publication_tables order by 1")).map((row) => row.tablename),
  });
}

describe("our publication", () => {
  it("holds just the tables that the configuration reads, partitions included", async () => {
    const p = await published();
    await p.sql(
      "create table part (id int primary key) partition by list (id); create table part_1 partition of part for values in (1)",
    );
    p.use(["t"]);
    await p.sync();
    expect(await p.members()).toEqual(["t"]);
    p.use(["t", "u", "part"]);
    expect((await p.step("t", "update t set v = 'c'")).strategy).toBe("incremental");
    await p.step("part", "create table part_2 partition of part default; insert into part values (1), (2)");
    expect((await p.step("part", "delete from part where id = 2")).strategy).toBe("incremental");
    p.use(["part"]);
    await p.sync();
    expect(await p.members()).toEqual(["part_1", "part_2"]);
  });

  it("leaves out a table whose updates it would break", async () => {
    const p = await published();
    await p.sql(`
      create table deferred (id int primary key deferrable); insert into deferred values (1);
      create table derived (id int primary key, twice int generated always as (2 * id) stored);
      alter table derived replica identity full; insert into derived values (1)`);
    p.use(["bare", "deferred", "derived"]);
    await p.sync();
    expect((await p.step("bare", "insert into bare values (3)")).strategy).toBe("incremental");
    expect((await p.step("bare", "update bare set v = 2")).reason).toMatch("was updated or deleted");
    expect((await p.step("deferred", "update deferred set id = 2")).reason).toMatch(
      "would break the application's updates",
    );
    await p.step("derived", "update derived set id = 2");
    expect(await p.members()).toEqual(p.version >= 18 ? [] : ["derived"]);
  });

  it("lets go of a table that loses its key, even while that table fails", async () => {
    const p = await published();
    p.configure({ t: { table: "t", columns: ["id", "v"] }, u: { table: "u" } }, { source: { plugin: "pgoutput" } });
    await p.sync();
    await p.sql("alter table u drop constraint u_pkey; alter table t drop constraint t_pkey, drop v");
    expect((await p.failure()).message).toMatch("no column v");
    expect(await p.members()).toEqual([]);
    expect(await p.sql("update t set id = 3 where id = 1 returning id")).toEqual([{ id: 3 }]);
  });

  it("is mended, with a reconcile, after someone changes or drops it", async () => {
    const p = await published();
    p.use(["t"]);
    await p.sync();
    const name = `publication ${p.slot}`;
    for (const [before, after] of [
      [`alter ${name} drop table t`, `alter ${name} add table t`],
      [`alter ${name} set (publish = 'insert')`, "select"],
      [`drop ${name}`, "select"],
    ]) {
      await p.sql(before);
      await p.sql("update t set v = v || 'x'");
      expect(await p.step("t", after)).toMatchObject({ strategy: "reconcile", updated: 2 });
      // After a peek that failed, the next transaction to end costs one more reconcile.
      await p.step("t", "update t set v = v || 'y'");
      expect((await p.step("t", "update t set v = v || 'z'")).strategy).toBe("incremental");
    }
  });

  it("keeps the payload on the server under key_columns_only", async () => {
    const p = await published();
    p.use(["t"], { key_columns_only: true });
    await p.sync();
    await p.sql("update t set v = 'payload'");
    const sent = await p.sql(
      "select data from pg_logical_slot_peek_binary_changes($1, null, null, 'proto_version', '1', 'publication_names', $2)",
      [p.slot, p.slot],
    );
    // Column lists came with Postgres 15.
    expect(sent.some(({ data }) => data.includes("payload"))).toBe(p.version < 15);
    expect(await p.step("t", "update t set id = 3 where id = 1")).toMatchObject({
      strategy: "incremental",
      deleted: 1,
    });
    if (p.version >= 15) await expect(p.sql("alter table t drop id")).rejects.toThrow("depend on it");
    await p.step("t", "alter table t replica identity full");
    expect((await p.step("t", "update t set v = 'still writable'")).strategy).toBe("incremental");
  });

  it("keeps the columns of a table that takes no part in a turn", async () => {
    const p = await published();
    await p.sql("create table w (id int primary key, a int not null unique, b int not null unique)");
    const by = (key, more = {}) => ({ table: "w", key, link_index: false, ...more });
    const source = { plugin: "pgoutput", key_columns_only: true };
    const listed = async () =>
      (await p.sql("select to_jsonb(t) -> 'attnames' as names from pg_publication_tables as t"))[0].names;
    p.configure({ a: by("a") }, { source });
    await p.sync();
    p.configure({ a: by("a", { where: "mistyped" }), b: by("b") }, { source });
    await p.failure();
    expect(await listed()).toEqual(p.version < 15 ? null : ["id", "a", "b"]);
  });

  it("comes and goes with the plugin, and no pending change is lost", async () => {
    const p = await published();
    p.use(["t"], { plugin: "test_decoding" });
    await p.sync();
    for (const [plugin, members] of [
      ["pgoutput", ["t"]],
      ["test_decoding", []],
    ]) {
      p.use(["t"], { plugin });
      expect((await p.step("t", `update t set v = '${plugin}'`)).reason).toMatch("plugin changed");
      expect(await p.members()).toEqual(members);
      expect((await p.step("t", "update t set v = 'next'")).strategy).toBe("incremental");
    }
  });
});

describe("an administrator's publication", () => {
  it("needs no right but select, and is neither altered nor dropped", async () => {
    const p = await published();
    const { url } = await createRole(p, "alter role $role replication; grant select on t, u to $role");
    p.use(["t", "u"], { url });
    expect(await p.failure()).toMatchObject({ exitCode: 2, remedy: expect.stringMatching("create publication") });
    expect(await p.confirmed()).toBeUndefined();
    await p.sql(`create publication ${p.slot} for table t, bare`);
    await p.sync();
    expect((await p.step("t", "update t set v = 'c'")).strategy).toBe("incremental");
    const { strategy, remedy } = await p.step("u", "insert into u values (1)");
    expect(strategy).toBe("reconcile");
    await p.step("u", remedy.replace(/.*run: /, ""));
    expect((await p.step("u", "insert into u values (2)")).strategy).toBe("incremental");
    expect((await drop(p.config)).publication_dropped).toBe(false);
    expect(await p.members()).toEqual(["bare", "t", "u"]);
  });

  it("is not trusted for what it filters out", async () => {
    const p = await published();
    await p.sql(`create publication ${p.slot} for table t with (publish = 'insert, update, delete')`);
    p.use(["t"]);
    await p.sync();
    await p.step("t", "truncate t; insert into t values (1, 'a'), (2, 'b')");
    await p.step("t", `alter publication ${p.slot} set (publish = 'insert')`);
    expect(await p.step("t", "delete from t where id = 1")).toMatchObject({
      strategy: "reconcile",
      remedy: expect.stringMatching("row filter"),
    });
    if (p.version < 15) return;
    await p.step(
      "t",
      `alter publication ${p.slot} set (publish = 'insert, update, delete'); alter publication ${p.slot} set table t where (id > 5)`,
    );
    expect((await p.step("t", "update t set v = 'c'")).strategy).toBe("reconcile");
  });

  it("may name a partitioned table, whose absence for a while is noticed", async () => {
    const p = await published();
    await p.sql(`
      create table part (id int primary key) partition by list (id); create table part_1 partition of part default;
      create publication ${p.slot} for table part`);
    p.use(["part"]);
    await p.sync();
    expect((await p.step("part", "insert into part values (1)")).strategy).toBe("incremental");
    await p.sql(`alter publication ${p.slot} drop table part`);
    await p.sql("insert into part values (2)");
    expect((await p.step("part", `alter publication ${p.slot} add table part`)).strategy).toBe("reconcile");
  });
});
