// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the configuration's own syntax
import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import * as z from "zod/mini";
import { defineConfig, loadConfig } from "../src/config/load.js";
import { configSchema } from "../src/config/schema.js";
import { parseBytes, parseDuration } from "../src/units.js";
import { tempFolder } from "./support/fixtures.js";

function load(files, environment = {}) {
  const folder = tempFolder();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return loadConfig(join(folder, "pg2delta.yaml"), environment);
}

test("paths start at the file's folder, and the environment wins over .env", async () => {
  const config = await load(
    {
      "pg2delta.yaml": "\uFEFFsource:\r\n  url: ${URL}\r\nlake: ${LAKE}\r\ntables: { t: { query_file: q.sql } }\r\n",
      ".env": "URL=postgresql://from-file/db\nLAKE=ignored",
      "q.sql": "select 1",
    },
    { LAKE: "a: b" },
  );
  expect(config.source.url).toBe("postgresql://from-file/db");
  expect(config.lake).toBe(join(config.folder, "a: b"));
  expect(config.tables[0].query).toBe("select 1");
});

test("an unset variable is named, unless it has a default", async () => {
  await expect(load({ "pg2delta.yaml": "lake: ${NOPE}" })).rejects.toThrow(/\$\{NOPE\}, which is not set/);
  expect((await load({ "pg2delta.yaml": "on_change: a ${NOPE:-b} $${C}" })).on_change).toBe("a b ${C}");
});

test("a syntax error gives its line and never quotes the file", async () => {
  const error = await load({ "pg2delta.yaml": "source:\n  url: secret: x: [" }).catch((thrown) => thrown);
  expect(error.message).toMatch(/line 2/);
  expect(error.message).not.toMatch(/secret/);
});

test.each([
  [{ colour: "red" }, 'unknown key "colour"; the keys here are source, lake,'],
  [{ tables: { t: { table: "t", retain: "6M" } } }, 'write "6 months" or "6 minutes"'],
  [{ defaults: { retain: "soon" }, tables: { t: { table: "t" } } }, /valid: defaults.retain: "soon" is not/],
  [{ defaults: { retian: "1d" } }, 'defaults: unknown key "retian"; did you mean "retain"?'],
  [{ defaults: { key: "id" } }, "defaults: key describes one table"],
  [{ schemas: { public: { exlude: ["a"] } } }, 'schemas.public: unknown key "exlude"; did you mean "exclude"?'],
  [{ schemas: ["public"], lake: undefined }, "lake: is missing"],
  [{ tabels: {} }, 'unknown key "tabels"; did you mean "tables"?'],
  [
    { tables: { t: { table: "t", partiton_by: "a" } } },
    'tables.t: unknown key "partiton_by"; did you mean "partition_by"',
  ],
  [{ tables: { t: { query: "q", follow: { a: { column: "c", key: "k" } } } } }, 'did you mean "keys"?'],
  [{ tables: { t: { table: "t", query: "q" } } }, "exactly one of table, query and query_file"],
  [{ tables: { t: { table: "t", mode: "window" } } }, "needs a watermark"],
  [{ tables: { t: { table: "t", mode: "fast" } } }, "tables.t.mode: expected cdc or full or window"],
  [{ tables: { t: { table: "t", retain: "soon" } } }, '"soon" is not a duration'],
  [{ tables: { "../t": { table: "t" } } }, "cannot name a folder"],
  [{ source: { slot: "My Slot" } }, "source.slot: takes up to 63"],
  [{ lake: "gs://bucket" }, "expected a folder or s3://"],
  [{ lake: "s3://" }, "expected a folder or s3://"],
  [{ lake: "s3:/bucket" }, "expected a folder or s3://"],
  [{ tables: { _delta_log: { table: "t" } } }, "cannot name a folder"],
])("%j is refused with its cause", (input, message) => {
  expect(() => defineConfig({ lake: "lake", ...input })).toThrow(message);
});

test("every form of a follow rule becomes a list of rules", () => {
  const follow = {
    a: "id",
    b: ["x", "y"],
    c: { column: "k", keys: "q" },
    d: [{ column: "id" }, { column: "k", keys: "q" }],
  };
  expect(defineConfig({ lake: "l", tables: { t: { query: "q", follow } } }).tables[0].follow).toEqual({
    a: [{ columns: ["id"] }],
    b: [{ columns: ["x", "y"] }],
    c: [{ columns: ["k"], lookup: "q" }],
    d: [{ columns: ["id"] }, { columns: ["k"], lookup: "q" }],
  });
});

test("an entry's own setting wins over the defaults, also when it is the built-in one", () => {
  const defaults = { retain: "30 days", mode: "window", watermark: "at", change_feed: true };
  const tables = { a: { table: "a" }, b: { table: "b", retain: "7 days", mode: "cdc", change_feed: false } };
  expect(defineConfig({ lake: "lake", defaults, tables }).tables).toMatchObject([
    { retain: { count: 30 }, mode: "window", watermark: "at", change_feed: true },
    { retain: { count: 7 }, mode: "cdc", change_feed: false },
  ]);
});

test("~/ is the home folder", () => {
  expect(defineConfig({ lake: "~/lake" }).lake).toBe(join(homedir(), "lake"));
});

test("two lakes get two default slots", () => {
  expect(defineConfig({ lake: "a" }).source.slot).not.toBe(defineConfig({ lake: "b" }).source.slot);
  expect(defineConfig({ lake: "a" }).source.slot).toBe(defineConfig({ lake: "./a/" }).source.slot);
});

test("sizes are powers of 1024, and a month is 30 days", () => {
  expect(["1GB", "512 kB", "10", "1 GiB"].map(parseBytes)).toEqual([2 ** 30, 2 ** 19, 10, undefined]);
  expect(["2 months", "0s", "day", "5"].map((text) => parseDuration(text)?.ms)).toEqual([5184e6, 0, 864e5, undefined]);
});

// After a change to the validator: npx vitest run test/config.test.ts --update
test("the JSON Schema for editors is the validator's", async () => {
  const schema = { title: "pg2delta.yaml", ...z.toJSONSchema(configSchema, { io: "input", target: "draft-7" }) };
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot("../pg2delta.schema.json");
});
