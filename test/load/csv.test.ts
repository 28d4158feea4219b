import fc from "fast-check";
import { expect, test } from "vitest";
import { readRecords } from "../../src/load/formats/csv/records.js";
import { eachCase, failure, NOW, setUp } from "./support.js";

const EXPECTED = [
  ["007", "São “João”", "1234.5", "2024-01-31"],
  ["010", 'a;b,c\t"d"\\N\nend', "-0.25", "2024-02-01"],
];

function csv({ delimiter = ";", end = "\n", amounts = ["1234.5", "-0.25"], days = ["2024-01-31", "2024-02-01"] } = {}) {
  const rows = EXPECTED.map(([code, name], index) => [
    code,
    `"${name.replaceAll('"', '""')}"`,
    amounts[index],
    days[index],
  ]);
  return [["code", "name", "amount", "day"], ...rows].map((row) => row.join(delimiter) + end).join("");
}

const windows1252 = (text) => Buffer.from(text.replace("“", "\x93").replace("”", "\x94"), "latin1");

test("the same table is read from each way of saving it", async () => {
  const cases = {
    semicolons: { body: csv() },
    commas: { body: csv({ delimiter: "," }) },
    tabs: { body: csv({ delimiter: "\t" }) },
    "spaces around fields": { body: csv({ delimiter: " ; " }) },
    CRLF: { body: csv({ end: "\r\n" }) },
    CR: { body: csv({ end: "\r" }) },
    "no last line end": { body: csv().trimEnd() },
    "byte order mark": { body: `\uFEFF${csv()}` },
    "UTF-16": { body: Buffer.from(`\uFEFF${csv()}`, "utf16le"), settings: { encoding: "utf-16" } },
    "Windows-1252": { body: windows1252(csv()), settings: { encoding: "windows-1252" } },
    "decimal commas": { body: csv({ amounts: ["1.234,5", "-0,25"] }) },
    "thousands commas": { body: csv({ amounts: ["1,234.50", "\u22120.25"] }) },
    "thousands spaces": { body: csv({ amounts: ["1\u00a0234,5", "-,25"] }) },
    exponents: { body: csv({ amounts: ["1.2345E+03", "-25e-2"] }) },
    "day first": { body: csv({ days: ["31/01/2024", "1/2/2024"] }) },
    "month first": { body: csv({ days: ["1/31/2024", "2/1/2024"] }) },
    "a title": { body: `Usinas, por dia, em MW\n;;;\n\n${csv()}` },
    "a padded title": { body: `Usinas;;;\nFonte:;ONS;;\n${csv()}` },
    comments: { body: `# one\n# two\n# three\n# four\n${csv()}` },
    "Excel's hint": { body: `sep=;\n${csv()}` },
    "empty rows": { body: csv({ end: "\n\n;;;\n  \n" }) },
    "a repeated header": { body: csv().replace("010", "code;name;amount;day\n010") },
    "trailing delimiters": { body: csv({ end: ";\n" }) },
    "a stated header": { body: `"a" title;of;four;cells\n${csv()}`, settings: { header_line: 2 } },
    "a stated footer": { body: `${csv()}Total;;1234.25;\nFonte: ONS\n`, settings: { footer_rows: 2 } },
  };
  await eachCase(cases, async ({ rows }, report, name) => {
    expect(report, name).toMatchObject({ outcome: "loaded" });
    expect(await rows("code, name, trim_scale(amount), day"), name).toEqual(EXPECTED);
  });
});

test("the remedy for rows of units, as it is printed, loads the data alone", async () => {
  const data = "P1;1,5;20\nP2;2,5;21\nP3;3,5;22\n";
  const names = 'posto;"chuva, ""dia""";temp\n';
  const cases = {
    units: { body: `${names};mm;°C\n${data}` },
    "an empty key": { body: `${names};mm;°C\n${data}`, settings: { key: ["posto"] } },
    "a short row": { body: `${names};mm\n${data}` },
    "two rows, under a title": { body: `Chuvas\n${names}nome;mm;°C\n;soma;média\n\n${data}` },
  };
  await eachCase(cases, async ({ source, run, rows }, error, name) => {
    const [, header, line] = /set header: (\[.*\]) and header_line: (\d+)/.exec(error.remedy);
    Object.assign(source, { header: JSON.parse(header), header_line: Number(line) });
    await run();
    expect((await rows("posto, trim_scale(chuva_dia), temp")).join(" "), name).toBe("P1,1.5,20 P2,2.5,21 P3,3.5,22");
  });
});

test("a doubtful value is read by its setting, or by what the file proves", async () => {
  const [year, month] = NOW.split("-");
  const day = month === "02" ? "03" : "02";
  const cases = {
    "stated comma": { body: "a;b\n1.234;x\n", settings: { decimal: "," }, value: "1234" },
    "stated point": { body: "a;b\n1.234;x\n", settings: { decimal: "." }, value: "1.234000" },
    "another column": { body: "a;b\n1.234;0,5\n", value: "1234" },
    "commas as delimiter": { body: "a,b\n1.234,x\n", value: "1.234000" },
    "a late proof": { body: `a;b\n${"1.234;x\n".repeat(9000)}9,5;x\n`, value: "1234.000000" },
    "stated order": { body: "a\n01/02/2020\n", settings: { date_order: "mdy" }, value: "2020-01-02" },
    "another date": { body: "a;b\n01/02/2020 10:00;13/02/2020\n", value: "2020-02-01 10:00:00" },
    "the file's month": { body: `a\n${day}/${month}/${year}\n`, value: `${NOW}-${day}` },
    "no-break spaces": { body: "a\n1\u00a0500\n", value: "1500" },
    offsets: { body: "a\n2020-01-01T00:00:00-03:00\n", value: "2020-01-01 03:00:00+00" },
    "a late date": { body: `a;b\n${"01/02/2020;x\n".repeat(9000)}12/13/2020;x\n`, value: "2020-01-02" },
    "a late code": { body: `a\n${"1\n".repeat(40000)}01\n`, value: "01" },
    "a phone number": { body: "a\n+5511987654321\n", value: "+5511987654321" },
    "a code like an exponent": { body: "a\n12E3\n", value: "12E3" },
    "an inch mark": { body: 'a;b\n5" pipe;x\n6" pipe;y\n', value: '5" pipe' },
    "COPY's end marker": { body: "a\n\\.\nb\n", value: "\\." },
    "null values": { body: "a\nn/a\n1\n", settings: { null_values: ["n/a"] }, value: null },
    "a character across chunks": { body: `a\n${"é€😀".repeat(30000)}\n`, value: "é€😀".repeat(30000) },
  };
  await eachCase(cases, async ({ rows }, report, name, { value }) => {
    expect(report, name).toMatchObject({ outcome: "loaded" });
    expect((await rows("a"))[0], name).toEqual([value]);
  });
});

test("what cannot be known stops the load, naming the place and the setting", async () => {
  const mixed = Buffer.concat([Buffer.from("a\nã\n"), windows1252("ãs\n")]);
  const cases = {
    point: { body: "a;b\n12;x\n1.234;x\n", error: /line 3, column a: "1.234" may have/, remedy: /decimal/ },
    comma: { body: 'a,b\n"1,234",x\n', error: /line 2, column a: "1,234" may have/, remedy: /decimal/ },
    "both marks": { body: "a;b\n1.5;x\n2.5;x\n3,5;x\n", error: /line 4, column a: "3,5" is not a number/ },
    date: { body: "a\n01/02/2020\n", error: /line 2, column a: .* day or the month/, remedy: /date_order/ },
    "both orders": { body: "a\n13/02/2020\n02/13/2020\n", error: /line 3, column a: .* not a date/ },
    zone: { body: "a\n2020-01-01 10:00Z\n2020-01-01 10:00\n", error: /line 3.* names no zone/, remedy: /timezone/ },
    "stray word": { body: "a\n1\n#DIV/0!\n2\n", error: /line 3, column a: "#DIV\/0!"/, remedy: /null_values/ },
    total: { body: "a;b\nx;1\nTotal;1\n", error: /line 3: .* total/, remedy: /footer_rows/ },
    "no header": { body: "x;1\ny;2\n", error: /line 1 should name the columns/, remedy: /header_line/ },
    "a header over a header": { body: "g;;h\na;b;c\nx;y;z\n", error: /no name/, remedy: /header_line/ },
    "a long row": { body: "a;b\nx;y\nx;y;z\nx;y\n", error: /line 3 has 3 fields/ },
    "an open quote": { body: 'a;b\nx;y\n"x;y\nx;y\n', error: /line 3: a quote opens/ },
    "a stray quote": { body: 'a;b\nx;y\n"x;y\nx;"y"\n', error: /line 3, field 1: text follows/ },
    encodings: { body: mixed, error: /line 3 is not valid UTF-8/, remedy: /encoding/ },
    archive: { body: "PK\x03\x04", error: /ZIP/ },
  };
  await eachCase(cases, (_, report, name, { error, remedy }) => {
    expect(report, name).toMatchObject(failure(expect.stringMatching(/BAD_INPUT|INVALID_VALUE/), error, remedy));
  });
});

test("a date order that only the file's month suggests comes with a warning", async () => {
  const { files, run, rows, warnings } = await setUp({ since: "2020-01", until: "2020-01" });
  files.set("2020-01", "a\n01/02/2020\n");
  await run();
  expect(await rows("a")).toEqual([["2020-01-02"]]);
  expect(warnings).toEqual([expect.stringMatching(/01\/02\/2020 with the month first.*date_order/)]);
});

test("numbers that may all have three decimals, or all be thousands, wait for the setting", async () => {
  const { put } = await setUp();
  await expect(put(`a;b\n${"402.459;388.028\n".repeat(10)}`)).rejects.toThrow(/"402.459" may have decimals/);
});

test("a few numbers among words stay text, with a warning", async () => {
  const { put, rows, warnings } = await setUp();
  await put("a;b\n-;x\n-;x\n1,5;x\n");
  expect(await rows("a")).toEqual([["-"], ["-"], ["1,5"]]);
  expect(warnings).toEqual([expect.stringMatching(/column a is text.*"1,5".*null_values/)]);
});

test("any rows survive being written, cut into pieces anywhere, and read", async () => {
  const cell = fc.string({ unit: fc.constantFrom(...'ab";,\n\r\\ é'), maxLength: 5 }).map((text) => `x${text}x`);
  const table = fc.array(fc.array(cell, { minLength: 1, maxLength: 3 }), { maxLength: 5 });
  const property = fc.asyncProperty(table, fc.constantFrom("\n", "\r\n", "\r"), fc.nat(9), async (rows, end, size) => {
    const quote = (value) => (/[;\r\n]|"x$/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
    const records = rows.map((row) => row.map(quote).join(";") + end);
    const lines = records.map(
      (_, index) =>
        records
          .slice(0, index)
          .join("")
          .split(/\r\n?|\n/).length,
    );
    const read = { rows: [], lines: [] };
    for await (const batch of readRecords(records.join("").match(new RegExp(`[^]{1,${size + 1}}`, "g")) ?? [], {
      delimiter: ";",
    })) {
      read.rows.push(...batch.rows);
      read.lines.push(...batch.lines);
    }
    expect(read).toEqual({ rows, lines });
  });
  await fc.assert(property, { seed: 8, numRuns: 500 });
});

test("a fault far into a file is placed as exactly as one at its start", async () => {
  const { put, rows } = await setUp({ key: "id" });
  const many = `id;x;day\n${Array.from({ length: 9000 }, (_, id) => `${id};1.5;2024-01-01\n`).join("")}`;
  await put(many);
  for (const [last, message] of [
    ["9000;n/a;\n", /\.csv: line 9002, column x: "n\/a" is not a number/],
    ["9000;1;2024-02-30\n", /\.csv: line 9002, column day/],
    [";1;\n", /\.csv: line 9002, column id: the key is empty/],
    ["9000;1\n", /\.csv: line 9002 has 2 fields/],
    ["7;1;\n", /\.csv: line 9 and line 9002/],
  ]) {
    await expect(put(many + last)).rejects.toThrow(message);
  }
  // Postgres would have taken both, rounding one and cutting the other.
  expect(await put(`${many}9000;0.12345678;2024-01-01 10:00\n`)).toMatchObject({ inserted: 1, updated: 0 });
  expect((await rows("x, day"))[0]).toEqual(["0.123456780000", "2024-01-01 10:00:00"]);
});
