import { readFileSync } from "node:fs";
import { join } from "node:path";
import { readXlsx, writeXlsx } from "hucre/xlsx";
import { expect, test } from "vitest";
import { classify } from "../src/acts/classify.js";
import { idsIn, listActs } from "../src/acts/list.js";
import { findReviewer } from "../src/acts/reviewers.js";
import { readWorksheet } from "../src/worksheet/read.js";
import { recordAnswers } from "../src/worksheet/record.js";
import { newBatch, writeWorksheet } from "../src/worksheet/write.js";
import { article, councilProject } from "./support.js";

const FORMULA = '=HYPERLINK("x") _x000D_ <b>&';

async function setUp() {
  const project = await councilProject();
  await project.persist([
    article(1, {
      title: FORMULA,
      text: "<p>Pol&iacute;tica de <b>SAÚ</b>DE</p><p>100% (a.b)</p>",
      pdfPage: "https://example.invalid/?a=1&amp;b",
    }),
    article(2, { text: `<p class="saude">${"longo ".repeat(9000)}</p>`, pdfPage: "file:///etc/passwd" }),
    article(3, { text: "<p>Saúde e ação: POLÍTICA nº 5</p>", pubDate: "02/03/2026" }),
  ]);
  const record = async (name, bytes) =>
    recordAnswers(project.connection, await readWorksheet(project.save(name, await bytes)), "Revisão");
  const standing = async () =>
    (await listActs(project.connection, { all: true })).acts.map(({ typology, note }) =>
      [typology, note].filter(Boolean).join(" "),
    );
  return { ...project, record, standing };
}

test("a worksheet has readable text, the link and a drop-down, and comes back sorted or as CSV", async () => {
  const { connection, record, standing } = await setUp();
  const { bytes } = await writeWorksheet(connection, {}, "L1");
  const [sheet] = (await readXlsx(bytes)).sheets;
  const [header, ...rows] = sheet.rows;
  const column = (name) => rows.map((row) => row[header.indexOf(name)]);
  expect(column("referência")[0]).toBe(FORMULA);
  expect(column("texto").map((text) => text.slice(0, 30))[0]).toBe("Política de SAÚDE\n100% (a.b)");
  expect([column("texto")[1].length, column("aviso")[1]]).toEqual([
    32_000,
    expect.stringContaining("conselhos acts 2"),
  ]);
  const cells = [...sheet.cells.values()];
  expect(cells.flatMap(({ formula, hyperlink }) => formula ?? hyperlink?.target ?? [])).toEqual([
    "https://example.invalid/?a=1&b",
  ]);
  expect(sheet.dataValidations).toMatchObject([
    { range: "F2:F4", values: ["DEF", "FISC", "GEST", "AUTO", "IP", "99"] },
  ]);

  rows[0].splice(5, 2, "def", "dúvida; ver ata");
  rows[2][5] = 99;
  const sorted = [rows[2], header, rows[1], rows[0]].map((row) => row.toReversed());
  const first = await record("a.xlsx", writeXlsx({ sheets: [{ name: "Classificar", rows: sorted }] }));
  expect(first.rows).toEqual({ total: 3, recorded: 2, unchanged: 0, blank: 1, rejected: 0 });
  expect(await standing()).toEqual(["DEF dúvida; ver ata", "", "99"]);

  await classify(connection, { acts: [1], typology: "IP", reviewer: "Revisão" });
  const field = (value) =>
    `"${(value instanceof Date ? value.toLocaleDateString("en-US", { timeZone: "UTC" }) : String(value ?? "")).replaceAll('"', '""')}"`;
  const csv = () => [header, ...rows].map((row) => row.map(field).join(";")).join("\r\n");
  expect(await record("a.csv", csv())).toMatchObject({
    rows: { recorded: 0, unchanged: 2 },
    notes: [{ reason: "act 1 was classified IP since, which stays" }],
  });
  for (const typology of ["GEST", "99"]) {
    rows[2][5] = typology;
    expect((await record("a.csv", csv())).rows.recorded).toBe(1);
  }
  expect(await standing()).toEqual(["IP", "", "99"]);
});

test("every row that cannot be recorded is listed, and none makes an act", async () => {
  const { record, standing } = await setUp();
  const rows = [
    "1,0;CMN;25/02/2026;GEST;",
    "77;;;DEF;",
    ";;;DEF;",
    "x;;;DEF;",
    "2;;;DEF/IP;",
    "2;;;;nota",
    "2;;26/02/2026;IP;",
    "3;CNS;;IP;",
  ];
  const { rejected } = await record("a.csv", ["Minha lista", "ID;CONSELHO;DATA;TIPOLOGIA;NOTA", ...rows].join("\n"));
  expect(rejected.map(({ row, reason }) => `${row}: ${reason.split(/[,;]/)[0]}`)).toEqual([
    "4: there is no act 77",
    "5: it has no ato_id",
    '6: "x" is not an ato_id',
    '7: "DEF/IP" is not one of DEF',
    "8: it has a note but no typology",
    "9: its date is 2026-02-26",
    "10: its council is CNS",
  ]);
  expect((await record("b.csv", "ato_id,tipologia\n2,DEF\n2,IP\n3,IP\n3,IP")).rows).toMatchObject({
    recorded: 1,
    unchanged: 1,
    rejected: 2,
  });
  expect(await standing()).toEqual(["GEST", "", "IP"]);
  await expect(record("c.csv", "ID_VERSAO;TIPOL_DECIS\n1;DEF")).rejects.toThrow("no header with the columns ato_id");
});

test("her own columns are stored and come back, and an old file undoes nothing", async () => {
  const { connection, record, persist } = await setUp();
  const names = ["de Educação", "do Esporte"].map((name) => `Conselho Nacional ${name}`);
  await persist(
    names.map((artCategory, index) => article(4 + index, { artCategory, pubDate: "03/03/2026" })),
    "b.zip",
  );
  const next = async () => {
    const { sheets } = await readXlsx((await writeWorksheet(connection, { all: true }, newBatch())).bytes);
    return { acts: sheets[0].rows, councils: sheets[2].rows };
  };
  const save = (book) =>
    record("a.xlsx", writeXlsx({ sheets: Object.entries(book).map(([name, rows]) => ({ name, rows })) }));
  const first = await next();
  expect(first.acts.slice(4).map((row) => row[1])).toEqual(names);
  first.acts[0].push("Eixo temático", "__proto__", null);
  first.acts[1].push(FORMULA.slice(0, 15), "a", "sem cabeçalho");
  first.acts[2].push("saúde");
  first.councils[1].splice(3, 2, "Saúde", 1937);
  expect(await save(first)).toMatchObject({
    rows: { total: 5, recorded: 2, blank: 3 },
    variables: { "Eixo temático": 2, ministério: 1, "ano de criação": 1 },
    notes: [{ reason: expect.stringContaining("column 14 was not stored") }],
  });

  const second = await next();
  const hers = ({ acts }) => acts.slice(0, 3).map((row) => row.slice(7, 9));
  expect(hers(second)).toEqual([
    ["Eixo temático", "__proto__"],
    [FORMULA.slice(0, 15), "a"],
    ["saúde", null],
  ]);
  expect(second.councils[1].slice(3, 5)).toEqual(["Saúde", "1937"]);
  const untouched = await next();
  [second.acts[0][7], second.acts[1][7], second.acts[2][7]] = ["EIXO_TEMATICO", null, "gestão"];
  expect((await save(second)).variables).toEqual({ "Eixo temático": 2 });
  for (const old of [first, untouched, second]) expect((await save(old)).variables).toEqual({});
  expect(hers(await next())).toEqual([
    ["Eixo temático", "__proto__"],
    [null, "a"],
    ["gestão", null],
  ]);

  const { rejected } = await record("b.csv", 'ato_id;tipologia;texto\n1;DEF;"a\n\nb\n"\n\n2;ERRADA;');
  expect(rejected).toMatchObject([{ row: 4 }]);
});

test("a search ignores case, accents and markup, and its punctuation is only text", async () => {
  const { connection } = await setUp();
  const found = async (search) => (await listActs(connection, { search })).acts.map(({ id }) => id);
  expect(await found("saude")).toEqual([1, 3]);
  expect(await found("ACAO saúde")).toEqual([3]);
  expect([await found('"saude e acao"'), await found('"acao e saude"'), await found('"politica n° 5"')]).toEqual([
    [3],
    [],
    [3],
  ]);
  expect([await found("100% (a.b"), await found("s.ude"), await found("\\ ' [")]).toEqual([[1], [], []]);
  expect(
    await idsIn(connection, [
      [2, 999],
      [1, 1],
    ]),
  ).toEqual([2, 3, 1]);
  await expect(idsIn(connection, [[4, 9]])).rejects.toThrow("no act from 4 to 9");
});

test("the commands remember the reviewer, and query a name that is close to a known one", async () => {
  const { connection, run, folder, standing } = await setUp();
  expect(await run("classify", "1", "DEF")).toMatchObject({ code: 2, stderr: expect.stringContaining("--reviewer") });
  await run("classify", "1-2", "DEF", "--reviewer", "Primeira Revisora", "--note", "em lote");
  expect(await run("classify", "3", "IP", "--reviewer", "Primeira Revisor")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('close to "Primeira Revisora"'),
  });
  await run("classify", "3", "IP", "--reviewer", "modelo", "--program");
  expect((await run("classify", "3", "GEST")).stdout).toContain("Act 3 is GEST, by Primeira Revisora");
  expect(await standing()).toEqual(["DEF em lote", "DEF em lote", "GEST"]);
  const close = async (name) => (await findReviewer(connection, name)).similar !== undefined;
  expect([await close("Primeira"), await close("Revisora, P."), await close("Segunda Revisora")]).toEqual([
    true,
    true,
    false,
  ]);

  const { file, acts } = JSON.parse((await run("worksheet", "--all", "--search", "acao", "--json")).stdout);
  expect([acts, (await readXlsx(readFileSync(join(folder, file)))).sheets[0].rows[1][0]]).toEqual([1, 3]);
  expect((await run("worksheet", "--all", "--output", file)).stderr).toContain("may hold answers");
});
