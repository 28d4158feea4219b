import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { csvCell } from "../../src/cli/render/cells.js";
import { showRows } from "../../src/cli/render/rows.js";
import { commitPath } from "../../src/delta/log/files.js";
import { jsonText } from "../../src/io/json.js";
import { collect, createTable } from "../support/delta.js";
import { runCommand, startCommand } from "../support/fixtures.js";
import { createLake, ODD } from "../support/stored-lake.js";

test("show prints a table, CSV or JSON, with exact numbers and harmless text", async () => {
  const { show } = await createLake();
  expect(await show("t", { limit: 1 })).toBe(
    "id  v\n 1  =1+1\\u001b[2J\\u009b\n\nfirst 1 row of t, version 2; --limit shows more\n",
  );
  expect(await show("t", { format: "csv", columns: ["v,id"] })).toBe(`v,id\n'${ODD},1\n,9223372036854775807\n`);
  const json = await show("t", { format: "json" });
  expect(json).toContain('{"id":9223372036854775807,"v":null}');
  expect(json).not.toMatch(/[^\n -~]/);
  expect(JSON.parse(json)).toMatchObject({ table: "t", version: 2, rows: [{ id: 1, v: ODD }, { v: null }] });
  expect(JSON.parse(await show("t", { format: "json", version: 0 })).rows).toEqual([]);
});

test("show finds a row by its key, or by any named columns", async () => {
  const { show, tables } = await createLake();
  expect(await show("t", { key: ["1"], version: 1 })).toBe("id  1\nv   old\n\n1 row of t, version 1\n");
  expect(await show("t", { key: ["9223372036854775806"] })).toContain("0 rows");
  expect(await show("kept", { key: ["v=old", "id=1"], version: 1 })).toContain("1 row");
  await expect(show("kept", { key: ["1"] })).rejects.toThrow("the key of kept is not known");
  await expect(show("t", { key: ["one"] })).rejects.toThrow('"one" is not a value of column id (long)');
  await expect(show("t", { key: ["1", "2"] })).rejects.toMatchObject({ remedy: "Pass --key id=VALUE." });
  const configured = { name: "kept", storage: tables.kept.storage, config: { key: ["id", "v"] } };
  const [found] = await collect(showRows(configured, { format: "table", key: ["1,old"], version: 1 }));
  expect(found).toContain("1 row");
});

test("CSV keeps formulas as text, numbers as numbers, and null apart from empty", () => {
  const texts = ["=A1", "+1+1", "-1+1", "@SUM(A1)", " =A1", "\tx", "a;=A1", 'say "a,b"', "-5.20", "", null];
  expect(texts.map((text) => csvCell(text, "string")).join("|")).toBe(
    `'=A1|'+1+1|'-1+1|'@SUM(A1)|' =A1|"'\tx"|"a;=A1"|"say ""a,b"""|-5.20|""|`,
  );
  expect([csvCell(Math.fround(-0.1), "float"), csvCell(Uint8Array.of(0, 255), "binary")]).toEqual(["-0.1", "\\x00ff"]);
  expect(jsonText([Number.NaN, null, 1.5], { type: "array", elementType: "double" })).toBe('["NaN",null,1.5]');
});

test("the commands work on a lake alone, and one bad table does not stop the others", async () => {
  const { lake, run } = await createLake();
  const history = JSON.parse((await run("history", "t", "--limit", "2", "--json")).stdout);
  expect(history.commits).toMatchObject([
    { version: 2, operation: "WRITE", engine: "pg2delta", files_added: 1, files_removed: 1 },
    { version: 1 },
  ]);
  expect((await run("show", "t", "--version", "1", "--format", "csv")).stdout).toBe("id,v\n1,old\n");
  writeFileSync(join(lake.location, "kept", commitPath(1)), "{");
  expect(await run("vacuum", "--retain", "0s", "--force")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^kept: failed\nt: deleted 1 file /),
    stderr: expect.stringContaining("00001.json is damaged"),
  });
  const optimized = await run("optimize", "--json");
  expect(optimized.code).toBe(1);
  expect(JSON.parse(optimized.stdout).tables).toMatchObject([{ error: { code: "DAMAGED_FILE" } }, { version: 2 }]);
  const gone = await run("show", "t", "--version", "1", "--json");
  expect(JSON.parse(gone.stdout).error.remedy).toContain("vacuum has removed its files");
});

test("show ends quietly when its reader leaves", async () => {
  const table = await createTable();
  await table.append(Array.from({ length: 20_000 }, (_, id) => ({ id, v: "x".repeat(100) })));
  const { child, done } = startCommand("pg2delta", ["show", "--lake", table.storage.location, "--format", "csv"]);
  child.stdout.once("data", () => child.stdout.destroy());
  expect(await done).toMatchObject({ code: 0, stderr: "" });
});

test("a mistyped flag exits 2, as JSON if asked, and shows no password or control character", async () => {
  const flag = "--sorce=postgresql://me:hunter2@127.0.0.1:1/db\u009b";
  const { code, stdout, stderr } = await runCommand("pg2delta", ["show", "--json", flag]);
  expect([code, JSON.parse(stdout).error.code]).toEqual([2, "USAGE"]);
  expect(stdout + stderr).not.toMatch(/hunter2|\u009b/);
});
