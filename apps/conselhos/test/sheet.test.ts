import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "../../../test/support/fixtures.js";
import { classify } from "../src/acts/classify.js";
import { resolveName } from "../src/councils/decide.js";
import { listQueue } from "../src/councils/queue.js";
import { parseMapping } from "../src/sheet/columns.js";
import { importSheet } from "../src/sheet/import.js";
import { readSheets } from "../src/sheet/read.js";
import { readRecords } from "../src/sheet/records.js";
import { readDate, readId, readReference } from "../src/sheet/values.js";
import { article, councilProject, zip } from "./support.js";

const HEADER = "ID_VERSAO;DATA;TEMA;DISP_LEG;TIPOL_DECIS";

/** A workbook as Excel writes it: shared strings, numbers, `{ serial }` for a date, and formatted empty rows. */
function xlsx(sheets, { from1904 = false } = {}) {
  const strings = [];
  const cell = (value, place) => {
    if (value === null) return "";
    if (typeof value === "string") return `<c r="${place}" t="s"><v>${strings.push(value) - 1}</v></c>`;
    return `<c r="${place}" s="${value.serial ? 1 : 0}"><f>1+1</f><v>${value.serial ?? value}</v></c>`;
  };
  const row = (cells, n) =>
    `<row r="${n + 1}">${cells.map((v, c) => cell(v, `${"ABCDEFGHIJ"[c]}${n + 1}`)).join("")}</row>`;
  const empty = '<row><c s="1"/></row>'.repeat(3000).concat('<row r="1048576"><c r="XFD1048576" s="1"/></row>');
  const names = Object.keys(sheets);
  const each = (write) => names.map(write).join("");
  const pages = names.map((name, n) => [
    `xl/worksheets/sheet${n}.xml`,
    `<worksheet><sheetData>${sheets[name].map(row).join("")}${empty}</sheetData></worksheet>`,
  ]);
  const list = each((name, n) => `<sheet name="${name}" sheetId="${n + 1}" r:id="r${n}"/>`);
  const link = (id, type, target) =>
    `<Relationship Id="${id}" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/${type}" Target="${target}"/>`;
  const links =
    each((_, n) => link(`r${n}`, "worksheet", `worksheets/sheet${n}.xml`)) +
    link("s", "styles", "styles.xml") +
    link("t", "sharedStrings", "sharedStrings.xml");
  const formats = '<numFmts><numFmt numFmtId="164" formatCode="[$-416]mmm/yy"/></numFmts>';
  const runs = strings.map((text) => `<si><r><t>${text[0]}</t></r><r><t>${text.slice(1)}</t></r></si>`);
  return zip([
    ["[Content_Types].xml", "<Types/>"],
    ["_rels/.rels", `<Relationships>${link("w", "officeDocument", "xl/workbook.xml")}</Relationships>`],
    ["xl/workbook.xml", `<workbook><workbookPr date1904="${from1904}"/><sheets>${list}</sheets></workbook>`],
    ["xl/_rels/workbook.xml.rels", `<Relationships>${links}</Relationships>`],
    ["xl/styles.xml", `<styleSheet>${formats}<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>`],
    ["xl/sharedStrings.xml", `<sst>${runs.join("")}</sst>`],
    ...pages,
  ]);
}

async function setUp() {
  const project = await councilProject();
  const load = async (name, bytes, options) =>
    importSheet(project.connection, project.save(name, await bytes), options);
  const acts = async () => {
    const rows = await project.sql(`
      select concat_ws('|', sigla, id_planilha, data_publicacao, ref_legal, ementa, tipologia_sigla) as act
      from ato join orgao on orgao.id = orgao_id left join classificacao_vigente on ato_id = ato.id order by ato.id`);
    return rows.map(({ act }) => act);
  };
  return { ...project, load, acts };
}

test("a workbook with a layout for each council loads, and a second import adds nothing", async () => {
  const { load, acts } = await setUp();
  const workbook = await xlsx({
    CNAS: [
      ["Decisões de 2003 a 2020"],
      [],
      [null, "Id Versão", "data", "Tema", "Disp. Leg.", "tipol_decis"],
      [null, 1, { serial: 38416 }, "Benefício", { serial: 38353 }, "def"],
      [null, 1.1, 38417, "Fundo", "Res. 2/2005", 99],
    ],
    Plan2: [["Conselho Nacional de Saúde (CNS)"], ["TIPOL_DECIS", "DATA", "ID_VERSAO"], [null, "5/3/10", 1]],
    Vazia: [],
    Legenda: [["DEF", "Define a política"]],
  });
  expect(await load("atos.xlsx", workbook)).toMatchObject({ rows: { total: 3, new: 3 }, classified: 2, rejected: [] });
  expect(await acts()).toEqual([
    "CNAS|1|2005-03-05|1/2005|Benefício|DEF",
    "CNAS|1.1|2005-03-06|Res. 2/2005|Fundo|99",
    "CNS|1|2010-03-05",
  ]);
  expect(await load("atos.xlsx", workbook)).toMatchObject({ rows: { unchanged: 3 }, classified: 0 });
  const csv = `${HEADER}\n1;05/03/2005;Benefício;jan/05;DEF\n1,1;38417;Fundo;Res. 2/2005;99`;
  expect((await load("cnas.csv", csv)).rows).toMatchObject({ total: 2, unchanged: 2 });
  await expect(load("atos.xlsx", workbook, { council: "CMN" })).rejects.toThrow("several sheets");

  await load("mac.xlsx", xlsx({ CMN: [HEADER.split(";"), [1, { serial: 36954 }]] }, { from1904: true }));
  expect((await acts()).at(-1)).toBe("CMN|1|2005-03-05");
});

test("CSV reads the same however it was saved", async () => {
  const { save } = await councilProject();
  const text = `Atos, por data\r\n;;\r\n${HEADER}\r\n7;13/04/2005;"Saúde – ""SUS"";\r\nrede";Res. 7;FISC\r\n;;;;\r\n`;
  const delimited = (delimiter) => text.replace(/;(?!\r\nrede)/g, delimiter);
  for (const [bytes, encoding] of [
    [Buffer.from(text.replace("–", "\x96"), "latin1"), "windows-1252"],
    [Buffer.from(`\uFEFF${delimited("\t")}`, "utf16le"), "utf-16le"],
    [`\uFEFF${delimited(",")}`],
    [`sep=;\n${text}`.replaceAll("\r\n", "\r")],
  ]) {
    const path = save("a.csv", bytes);
    const remedy = expect.stringContaining(`--encoding ${encoding}`);
    if (encoding) await expect(readSheets(path, {})).rejects.toMatchObject({ code: "BAD_INPUT", remedy });
    const [{ records, rejected }] = await readSheets(path, { encoding });
    expect(rejected).toEqual([]);
    expect(records).toMatchObject([{ id: "7", date: "2005-04-13", summary: 'Saúde – "SUS"; rede', typology: "FISC" }]);
  }
});

test("every row is loaded or listed with a reason", async () => {
  const { load } = await setUp();
  const rows = ["1;13/04/2005;a;;", "1;13/04/2005;a;;", "1;13/04/2005;b;;", ";13/04/2005;;;", "2;;;;", "3;2005;;;"];
  const more = ["4;31/02/2005;;;", "5;13/04/2005;;;DEF/IP", "6;13/04/2005;a;b;;DEF", HEADER, "7;01/02/2005;;;"];
  const report = await load("cnas.csv", [HEADER, ...rows, ...more].join("\n"));
  expect(report.rows).toEqual({ total: 10, new: 2, updated: 0, unchanged: 0, repeated: 1, rejected: 7 });
  expect(report.rejected.map(({ row, reason }) => `${row}: ${reason.split(";")[0]}`)).toEqual([
    "4: its id, 1, is that of row 2 of cnas, which differs",
    "5: it has no id",
    "6: it has no date",
    '7: "2005" is not a plausible day',
    '8: "31/02/2005" is not a plausible day',
    '9: "DEF/IP" is not one of DEF, FISC, GEST, AUTO, IP, 99',
    "10: it has more fields than the header",
  ]);
  const american = await load("cmn.csv", `${HEADER}\n1;01/02/2005\n2;04/13/2005\n3;2005-01-02`);
  expect(american.rows).toMatchObject({ new: 1, rejected: 2 });
  expect(american.rejected[0].reason).toContain("row 3 has the month first");
});

test("an id with a thousands separator is noted", () => {
  const rows = [HEADER, "1.1;13/04/2005;;;", "1.500;13/04/2005;;;"];
  const grid = { name: "a", format: "csv", rows: rows.map((row, at) => ({ number: at + 1, cells: row.split(";") })) };
  const { notes } = readRecords(grid, parseMapping([]).headers);
  expect(notes).toMatchObject([{ row: 3, reason: expect.stringContaining("thousands separator") }]);
});

test("acts above the header are listed, and a dated title is not", async () => {
  const { load } = await setUp();
  const report = await load("cnas.csv", `Revista em;01/02/2020\nID;DATA;TEMA\n1;13/04/2005;a\n${HEADER}\n2;13/04/2005`);
  expect(report).toMatchObject({ rows: { total: 2, new: 1, rejected: 1 }, rejected: [{ row: 3 }] });
});

test("rows with too few fields go in, with one note", async () => {
  const { load } = await setUp();
  const { rows, notes } = await load("cnas.csv", `${HEADER}\n1;13/04/2005;a;r;\n2;13/04/2005;r;DEF\n3;13/04/2005`);
  expect([rows.new, notes]).toMatchObject([3, [{ row: 3, reason: expect.stringContaining("2 rows") }]]);
});

test("an acronym that changed hands is ambiguous, and correcting a wrong choice moves the acts", async () => {
  const { load, acts, connection } = await setUp();
  const csv = `${HEADER}\n1;13/04/2005;a;r;DEF`;
  const titled = `Conselho Nacional dos Direitos do Idoso\n${csv}`;
  expect((await load("CNDI.csv", csv)).rows).toMatchObject({ new: 0, rejected: 1 });
  await resolveName(connection, "CNDI", "Conselho Nacional de Desenvolvimento Industrial");
  expect((await load("CNDI.csv", titled)).rejected[0].reason).toMatch(/Industrial.*Pessoa Idosa/);
  expect((await load("CNDI.csv", csv)).councils).toEqual([
    { sheet: "CNDI", council: expect.stringContaining("Desenvolvimento Industrial"), rows: 1 },
  ]);
  expect(await resolveName(connection, "CNDI", "CNDPI")).toMatchObject({ moved: 1 });
  expect((await load("CNDI.csv", titled)).rows).toMatchObject({ total: 1, unchanged: 1 });
  expect(await acts()).toEqual(["CNDPI|1|2005-04-13|r|a|DEF"]);
});

test("corrections apply, but never over a later classification", async () => {
  const { load, acts, connection } = await setUp();
  await load("cnas.csv", `${HEADER}\n1;13/04/2005;a;r;DEF\n2;13/04/2005;b;r;DEF`);
  await classify(connection, { acts: [1], typology: "IP", reviewer: "Revisão" });
  const corrected = `${HEADER}\n1;13/04/2005;a;r;GEST\n2;14/04/2005;c;;AUTO`;
  const { rows, notes } = await load("cnas.csv", corrected);
  expect(rows).toMatchObject({ unchanged: 1, updated: 1 });
  expect(notes.map(({ reason }) => reason)).toEqual([
    "act 1 has been classified since, so GEST was not recorded; use `conselhos classify`",
    'the date of act 2 was "2005-04-13", and is now "2005-04-14"',
    'the summary of act 2 was "b", and is now "c"',
    'the typology of act 2 was "DEF", and is now "AUTO"',
  ]);
  expect(await acts()).toEqual(["CNAS|1|2005-04-13|r|a|IP", "CNAS|2|2005-04-14|r|c|AUTO"]);
  expect((await load("cnas.csv", corrected)).rows.unchanged).toBe(2);
});

test("columns can be mapped, and a council that is in doubt goes to the queue", async () => {
  const { load, acts, connection } = await setUp();
  const csv = "Nº;Reunião;DATA;Órgão\n1;13/04/2005;01/01/2020;CNE";
  const options = { columns: ["id=nº", "date=REUNIAO"] };
  expect((await load("a.csv", csv)).rejected[0].reason).toContain("no row is a header with both ID_VERSAO and DATA");
  await expect(load("a.csv", csv, { columns: ["summary=Assunto"] })).rejects.toThrow('has no column "Assunto"');
  expect((await load("a.csv", csv, options)).rejected[0].reason).toMatch(/Educação.*Esporte/);
  expect((await load("b.csv", `${HEADER}\n1;13/04/2005`)).rejected[0].reason).toContain("pass --council");
  expect(await listQueue(connection)).toMatchObject([{ name: "CNE", status: "AMBIGUO" }]);
  await resolveName(connection, "CNE", "Conselho Nacional do Esporte");
  await load("a.csv", csv, options);
  expect(await acts()).toEqual(["CNE|1|2005-04-13"]);
});

test("the five layouts of the historical workbook import with no flags, and unread columns are listed", async () => {
  const { load, acts, sql } = await setUp();
  const day = { serial: 38416 };
  const workbook = await xlsx({
    CNAS: [
      ["ID_VERSAO", "ANO", "DATA", "TEMA", "AUTOR", "TIPOL_DECIS (M e J)"],
      [1, 2005, day, "a", "x", "AUTO"],
    ],
    CONAMA: [
      [],
      ["ID_VERSAO", "ANO E DATA", "TEMA", "DISP_LEG", "TIPO Incidência (específica)", "TIPO Incidência (geral)"],
      [1, day, "b\nc", "Moção", "x", "DEF"],
    ],
    CONCIDADES: [
      ["ID_VERSAO", "DATA", "TEMA", "DIS_LEG", "TEMA_RESUM", "TIPOL_DECIS"],
      [1, day, "longo", "Res. 25", "d", "IP"],
    ],
    CONDRAF: [
      ["ID_VERSAO", "DATA", "TEMA", "DIS_LEG", "TIPOL_DECIS"],
      [1, day, "e", "Res. 61", "GEST"],
    ],
    CNPIR: [
      ["ID_VERSAO", "DATA (MÊS/DIA/ANO)", "TEMA", "DIS_LEG (ATO/ANO)", "TIPOL_DECIS"],
      [1, day, "f", { serial: 38353 }, "99 MOÇÃO", "Obs."],
    ],
  });
  expect(await load("atos.xlsx", workbook)).toMatchObject({
    rows: { total: 5, new: 5 },
    classified: 5,
    unread: [
      { sheet: "CNAS", columns: ["ANO", "AUTOR"] },
      { sheet: "CONAMA", columns: ["TIPO Incidência (específica)"] },
      { sheet: "CNPIR", columns: ["column 6 (no header)"] },
    ],
  });
  expect(await acts()).toEqual([
    "CNAS|1|2005-03-05|a|AUTO",
    "CONAMA|1|2005-03-05|Moção|b c|DEF",
    "ConCidades|1|2005-03-05|Res. 25|d|IP",
    "CONDRAF|1|2005-03-05|Res. 61|e|GEST",
    "CNPIR|1|2005-03-05|1/2005|f|99",
  ]);
  expect(await sql("select conteudo from ato where conteudo is not null order by id")).toEqual([
    { conteudo: "b\nc" },
    { conteudo: "longo" },
  ]);
});

test.each([
  ["DATA (MÊS/DIA/ANO)", "08/02/2005"],
  ["Data [mm-dd-yy]", "8-2-05"],
  ["DATA（MÊS/DIA/ANO）", "08/02/2005"],
  ["DATA MM/DD/AAAA", "08/02/2005 00:00"],
  ["Data (mês e dia)", "08/02/2005"],
  ["DATA (M/D/A)", "2005-08-02"],
  ["DATA (DIA/MÊS/ANO)", "02/08/2005"],
  ["DATA (AAAA/MM/DD)", "05/08/02"],
  ["DATA (ANO/DIA/MÊS)", "2005/02/08"],
])("under the header %s, %s is 2 August 2005", (header, text) => {
  const rows = [
    ["ID_VERSAO", header],
    ["1", text],
    ["2", "04/13/2005"],
  ].map((cells, index) => ({ number: index + 1, cells }));
  const { records } = readRecords({ name: "a", format: "csv", rows }, parseMapping([]).headers);
  expect(records[0]).toMatchObject({ id: "1", date: "2005-08-02" });
});

test("a later import keeps values that came from another column or were edited, unless told to overwrite", async () => {
  const { load, acts, sql } = await setUp();
  const csv = (reference) => `ID_VERSAO;DATA;TEMA;SINTESE;DISP_LEG\n1;13/04/2005;longo;curto;${reference}`;
  await load("cnas.csv", csv("r"), { columns: ["summary=SINTESE"] });
  await sql("update ato set ref_legal = 'editada'");
  const reasons = async (...given) =>
    (await load("cnas.csv", ...given)).notes.flatMap(({ row, reason }) => (row ? reason : []));
  expect(await reasons(csv("r"))).toEqual([
    expect.stringContaining("summary in TEMA was not taken, as the act has one from SINTESE"),
  ]);
  expect((await reasons(csv("s")))[0]).toContain("was edited in the database");
  expect(await acts()).toEqual(["CNAS|1|2005-04-13|editada|curto"]);
  // As for an act that version 0.1.0 imported.
  await sql("delete from ato_planilha");
  expect((await reasons(csv("s")))[1]).toContain("of unrecorded origin");
  expect(await reasons(csv("s"), { overwrite: true })).toHaveLength(2);
  expect(await acts()).toEqual(["CNAS|1|2005-04-13|s|longo"]);
});

test("a list of acts by ato_id is not imported as new acts", async () => {
  const { load, acts, persist } = await setUp();
  await persist([article(7)]);
  await load("cnas.csv", `${HEADER}\n9;13/04/2005;a;;\n2;14/04/2005;b;;`);
  const before = await acts();
  for (const [header, row] of [
    ["ID", "1;CMN;25/02/2026"],
    ["Nº", "2;CNAS;13/04/2005"],
    ["ato_id", "77;CNAS;13/04/2005"],
  ]) {
    const report = await load("lista.csv", `${header};CONSELHO;DATA;EMENTA;TIPOLOGIA\n${row};x;GEST`, {
      columns: [`id=${header}`],
    });
    expect(report.rejected).toMatchObject([{ row: 2, reason: expect.stringContaining("make classificar") }]);
  }
  expect(await acts()).toEqual(before);
  expect((await load("cnas.csv", `${HEADER}\n3;14/04/2005;c;;`)).rows.new, "her own id 3, not ato_id 3").toBe(1);
});

test("a file is refused past each limit, and its reading can be interrupted", async () => {
  const path = join(tempFolder(), "a");
  const read = async (bytes, options = {}) => {
    writeFileSync(path, await bytes);
    return readSheets(path, options);
  };
  const part = (xml) => zip([["part.xml", xml]]);
  const stating = async (size) => {
    const bytes = Buffer.from(await part("x".repeat(1000)));
    bytes.writeUInt32LE(size, bytes.lastIndexOf("PK\x01\x02") + 24);
    return bytes;
  };
  await expect(read(stating(2 ** 30))).rejects.toThrow("unpacks to 1 GB, above the limit of 128 MB");
  await expect(read(stating(0))).rejects.toThrow("is damaged");
  await expect(read(part('<row><c s="1" r="XFD1"/></row>'.repeat(1300)))).rejects.toThrow("20,000,000 cells");
  await expect(read(part("<si/>".repeat(500_001)))).rejects.toThrow("500,000 different texts");
  await expect(read(`${HEADER}\n${`1${";".repeat(9999)}\n`.repeat(100)}`)).rejects.toThrow("1,000,000 cells");

  for (const bytes of [await xlsx({ CNAS: [HEADER.split(";")] }), HEADER]) {
    const controller = new AbortController();
    setImmediate(() => controller.abort());
    await expect(read(bytes, { signal: controller.signal })).rejects.toMatchObject({ name: "AbortError" });
  }
});

test("files that cannot be read say why", async () => {
  const { load } = await setUp();
  await expect(load("a.xls", Buffer.from("d0cf11e0a1b11ae1", "hex"))).rejects.toThrow("an old .xls");
  await expect(load("a.ods", zip([["content.xml", ""]]))).rejects.toThrow("OpenDocument format (.ods)");
  await expect(load("a.zip", zip([["a.csv", HEADER]]))).rejects.toThrow("not an xlsx workbook");
  await expect(load("a.xls", "<html><table>")).rejects.toThrow("a web page");
  await expect(load("a.csv", `${HEADER}\n1;13/04/2005;"a\n2;13/04/2005`)).rejects.toThrow("opened on line 2");
  const closedRowsLater = `${HEADER}\n1;13/04/2005;"Fome;r;DEF\n2;13/04/2005;Programa "Bolsa";r;GEST`;
  await expect(load("a.csv", closedRowsLater)).rejects.toThrow("opened on line 2");
  await expect(load("a.csv", "")).rejects.toThrow("has no rows");
});

test.each([
  "05/03/2005",
  "5.3.05",
  "2005-03-05T00:00:00",
  "05/03/2005 14:30",
  "38416",
  "38416,5",
  "5 de março de 2005",
  "sábado, 5 de Março de 2005",
  "05-mar-05",
  "March 5, 2005",
])("%s is 5 March 2005", (text) => {
  expect(readDate(text)).toBe("2005-03-05");
});

test("references that Excel made into dates are restored, or marked", () => {
  expect(["fev/05", "01/02/2005", { date: "2005-02-01" }].map(readId)).toEqual(["2/2005", "2/2005", "2/2005"]);
  expect(readReference({ date: "2019-05-12" })).toEqual({ text: "12/05/2019", doubtful: true });
  expect(["Res-12", "007", "12.0", "１２"].map(readId)).toEqual(["Res-12", "007", "12", "12"]);
});
