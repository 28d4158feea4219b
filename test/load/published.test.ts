import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ZipFile } from "yazl";
import { renderLoad } from "../../src/cli/render/load.js";
import { defineConfig } from "../../src/config/load.js";
import { dueMonths } from "../../src/load/fetch/schedule.js";
import { load } from "../../src/load/run.js";
import { loadStatus } from "../../src/load/status.js";
import { ago, eachCase, failure, NOW, setUp } from "./support.js";

const CSV = "id;name;amount\n1;A;10\n2;B;20\n";
const ROWS = [
  ["1", "A", "10"],
  ["2", "B", "20"],
];

function zip(members) {
  const file = new ZipFile();
  for (const [name, body] of Object.entries(members))
    file.addBuffer(Buffer.from(body), name, { mtime: new Date(1e12) });
  file.end();
  return buffer(file.outputStream);
}

const seriesOf = (settings) => defineConfig({ files: { data: { table: "t", ...settings } } }, "/").files[0];

test("the same rows are read from each way of publishing them", async () => {
  const station = "REGION:;CO\nLATITUDE:;-15,78\nLONGITUDE:;-47,92\nALTITUDE:;1160,96\nFOUNDED:;07/05/00\n";
  const header = ["id", "name", "amount"];
  const cases = {
    gzip: { body: gzipSync(CSV) },
    "gzip in two parts": { body: Buffer.concat([gzipSync(CSV.slice(0, 9)), gzipSync(CSV.slice(9))]) },
    ZIP: { body: await zip({ "data/a.csv": CSV, "__MACOSX/data/._a.csv": "x", ".DS_Store": "x" }) },
    "a member": { body: await zip({ "a.txt": "x", "d/B (1).CSV": CSV }), settings: { member: "b (*).csv" } },
    "a dated member": { body: await zip({ a: "x", [NOW]: CSV }), settings: { member: "{yyyy}-{mm}" } },
    "a preamble": { body: station + CSV },
    "a padded preamble": { body: `Daily data;;\n${station.replaceAll("\n", ";\n")}${CSV}` },
    "a preamble of one line": { body: `Source:;ONS\n${CSV}` },
    "a preamble with no colons": { body: station.replaceAll(":", "") + CSV },
    "a preamble as wide as the table": { body: `From:;2020;2021\nTo:;a;b\n${CSV}` },
    "names with colons": { body: CSV.replace("id;name;amount", "id:;name:;amount:") },
    "a first name with a colon": { body: CSV.replace("id", "id:") },
    "a delimiter after each row": { body: CSV.replaceAll("0\n", "0;\n") },
    "two delimiters, and a preamble": { body: station + CSV.replaceAll("0\n", "0;;\n") },
    "no header": { body: "1,A,10\n2,B,20\n", settings: { header } },
    "no header, and delimiters": { body: "1;A;10;\n2;B;20;\n", settings: { header } },
    "a header to replace": { body: "Title\nx;y\n1;A;10\n2;B;20\n", settings: { header, header_line: 2 } },
    "a header that is there after all": { body: CSV, settings: { header } },
  };
  await eachCase(cases, async ({ rows, types, warnings }, report, name) => {
    expect(report, name).toMatchObject({ outcome: "loaded" });
    expect(Object.keys(await types()), name).toEqual(header);
    expect(await rows("id, name, amount"), name).toEqual(ROWS);
    expect(warnings, name).toEqual([]);
  });
});

test("each refusal names a setting, and that setting gives the right rows", async () => {
  const cases = {
    "quotes in values": {
      body: 'a;b\n1;"ALFA" FUND\n2;FUND "BETA" II\n',
      says: /line 2, field 2.* set quote: none/,
      fix: { quote: "none" },
      values: ['"ALFA" FUND', 'FUND "BETA" II'],
    },
    "inch marks that pair up": {
      body: 'a;b;c\n1;"PIPE 5;x\n2;SHEET;x\n3;PIPE 3";x\n',
      says: /line 2: a quoted value spans.* set quote: none/,
      fix: { quote: "none" },
      values: ['"PIPE 5', 'PIPE 3"', "SHEET"],
    },
    "no header": { body: "1;x\n2;y\n", says: /header: \[/, fix: { header: ["a", "b"] }, values: ["x", "y"] },
    "no header, all text": { body: "p;x\nq;x\n", says: /header: \[/, fix: { header: ["a", "b"] }, values: ["x", "x"] },
    "too few names": {
      body: "1;x\n",
      settings: { header: ["a", "b", "c"] },
      says: /header names 3.*correct header/,
      fix: { header: ["a", "b"] },
      values: ["x"],
    },
    "a delimiter after one row": {
      body: "a;b\n1;x\n2;y;\n3;z\n",
      says: /line 3 has 3 fields.*trailing_delimiter: true/,
      fix: { trailing_delimiter: true },
      values: ["x", "y", "z"],
    },
    "a delimiter after all rows but one": {
      body: "a;b\n1;x;\n2;y;\n3;z;\n4;\n",
      says: /line 5 has 2 fields.*trailing_delimiter: true/,
      fix: { trailing_delimiter: true },
      values: [null, "x", "y", "z"],
    },
    "a quote in a title": {
      body: '"The" title\na;b\n1;x\n',
      says: /header_line/,
      fix: { header_line: 2 },
      values: ["x"],
    },
    "a late accent in Windows-1252": {
      body: Buffer.from(`a;b\n1;x\n${"\n".repeat(70000)}2;\xe3\n`, "latin1"),
      says: /line 70003 is not valid UTF-8.*set encoding: windows-1252/s,
      fix: { encoding: "windows-1252" },
      values: ["x", "ã"],
    },
    "UTF-16 with no mark": {
      body: Buffer.from("a;b\n1;x\n", "utf16le").swap16(),
      says: /encoding: utf-16be/,
      fix: { encoding: "utf-16be" },
      values: ["x"],
    },
    "several members": {
      body: await zip({ "x.csv": "a;b\n1;x\n", "notes.txt": "x" }),
      says: /"x.csv", "notes.txt".* Set member/,
      fix: { member: "x.csv" },
      values: ["x"],
    },
    "a large file": {
      body: gzipSync(`a;b\n1;x${"\n".repeat(2000)}`),
      settings: { unpack_limit: "1KB" },
      says: /raise unpack_limit/,
      fix: { unpack_limit: "1MB" },
      values: ["x"],
    },
  };
  await eachCase(cases, async ({ rows, run, source }, report, name, { says, fix, values }) => {
    expect(`${report.message} ${report.remedy}`, name).toMatch(says);
    Object.assign(source, fix);
    await run();
    expect((await rows("b")).flat(), name).toEqual(values);
  });
});

test("a bad archive stops the month", async () => {
  const whole = await zip({ "a.csv": CSV });
  const cases = {
    "a cut ZIP": { body: whole.subarray(0, 60), error: /cut short/ },
    "a damaged ZIP": { body: Buffer.from(whole).fill(7, 40, 44), error: /"a.csv": is damaged/ },
    "a cut gzip": { body: gzipSync(CSV).subarray(0, -4), error: /gzip data is damaged/ },
    "a large member": { body: await zip({ a: "x".repeat(2000) }), settings: { unpack_limit: "1KB" }, error: /unpacks/ },
    "no such member": { body: whole, settings: { member: "b.csv" }, error: /no b.csv, only "a.csv"/ },
    "a workbook": { body: await zip({ "[Content_Types].xml": "" }), error: /workbook/ },
    "two layers": { body: gzipSync(whole), error: /in the archive is a ZIP/ },
  };
  await eachCase(cases, (_, report, name, { error }) =>
    expect(report, name).toMatchObject(failure("BAD_INPUT", error)),
  );
});

test("a year is checked until its last month has left the window", () => {
  const series = seriesOf({ url: "{yyyy}.csv", since: 2022 });
  const due = (day, range = {}) =>
    dueMonths(series, range, new Map(["2022-01", "2023-01"].map((year) => [year, new Date(day)])), new Date(day));
  expect(due("2024-02-28")).toEqual(["2023-01", "2024-01"]);
  expect(due("2024-03-01")).toEqual(["2024-01"]);
  expect(due("2024-03-01", { from: "2022-06", to: "2023-02" })).toEqual(["2022-01", "2023-01"]);
});

test("a mistyped placeholder or a missing since is a configuration error", () => {
  for (const url of ["{mm}.csv", "{YYYY}.csv", "{yyyy}{MM}.csv"]) {
    expect(() => seriesOf({ url, since: 2020 })).toThrow(/url: needs \{yyyy\}/);
  }
  expect(() => seriesOf({ url: "{yyyy}.csv" })).toThrow(/since: is required/);
});

test("yearly files are loaded and revised, and their dates are not taken to be in January", async () => {
  const { config, folder, rows, run, source } = await setUp({ url: "{yyyy}.csv", since: 2020, until: 2021, key: "id" });
  writeFileSync(join(folder, "2020.csv"), "id;day\n1;01/02/2020\n");
  await expect(run()).rejects.toThrow(/day or the month first/);
  source.date_order = "dmy";
  writeFileSync(join(folder, "2021.csv"), "id;day\n2;01/02/2021\n");
  expect(renderLoad(await load(config()))).toMatch(/data +2020 +loaded.*\ndata +2021 +loaded/);
  writeFileSync(join(folder, "2021.csv"), "id;day\n2;01/03/2021\n");
  expect(await run({ from: "2021" })).toMatchObject([{ month: "2021-01", outcome: "revised", updated: 1 }]);
  expect(await rows("day, _month")).toEqual([
    ["2020-02-01", "2020-01-01"],
    ["2021-03-01", "2021-01-01"],
  ]);
});

test("a single file is checked at every run, and never loaded beside another period's rows", async () => {
  const { folder, rows, run, source, sql } = await setUp({ url: "all.csv", since: undefined });
  writeFileSync(join(folder, "all.csv"), "id\n1\n");
  expect(await run()).toMatchObject([{ outcome: "loaded" }]);
  source.since = "2020-05";
  expect(await run()).toMatchObject([{ outcome: "unchanged", downloaded_bytes: 0 }]);
  writeFileSync(join(folder, "all.csv"), "id\n2\n");
  expect(await run()).toMatchObject([{ outcome: "revised" }]);
  expect(await rows("id")).toEqual([["2"]]);

  writeFileSync(join(folder, "2020-05.csv"), "id\n2\n");
  for (const url of ["{yyyy}-{mm}.csv", "all.csv"]) {
    Object.assign(source, { url, until: "2020-05" });
    await expect(run()).rejects.toMatchObject(failure("CONFIG_INVALID", /period/, /truncate raw.data/));
    await sql("truncate raw.data");
    await run();
    expect(await rows("id")).toEqual([["2"]]);
  }
});

test("a year's archive gives the months that it holds", async () => {
  const settings = { url: "{yyyy}.zip", member: "m{mm}.csv", since: "2020-01", until: "2020-03" };
  const { folder, rows, run } = await setUp(settings);
  writeFileSync(join(folder, "2020.zip"), await zip({ "m01.csv": "id\n1\n", "m02.csv": "id\n2\n" }));
  expect((await run()).map(({ outcome }) => outcome)).toEqual(["loaded", "loaded", "unpublished"]);
  expect(await rows("id")).toEqual([["1"], ["2"]]);
});

test("a run in which every month answers 403 does not renew the last success", async () => {
  const { config, files, run, warnings } = await setUp({ since: ago(4) });
  const lastSuccess = async () => (await loadStatus(config())).sources[0].last_success;
  const denied = { respond: (_, response) => response.writeHead(403).end() };
  files.set(ago(4), CSV).set(NOW, denied);
  await run();
  const first = await lastSuccess();
  expect(first).toBeInstanceOf(Date);
  for (const months of [1, 2, 3]) files.set(ago(months), denied);
  await run();
  expect(await lastSuccess()).toEqual(first);
  expect(warnings).toEqual([expect.stringMatching(/does not count as a success.*403/)]);
});
