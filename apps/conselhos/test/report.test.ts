import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { readXlsx } from "hucre/xlsx";
import { parquetReadObjects } from "hyparquet";
import { expect, test } from "vitest";
import { sync } from "../../../src/commands/sync.js";
import { classify } from "../src/acts/classify.js";
import { chooseFiles } from "../src/dou/persist.js";
import { dismissArticles } from "../src/dou/review.js";
import { coverageOf, downloadCommands } from "../src/report/coverage.js";
import { buildReport } from "../src/report/report.js";
import { isBehind, readSources } from "../src/report/sources.js";
import { setAttributes } from "../src/worksheet/variables.js";
import { article, councilProject, MARKUP, studiedProject, wholeMonth } from "./support.js";

test("the report tells silence from months never ingested, filters, and prints an earlier version again", async () => {
  const { config, connection, folder, persist, run } = await studiedProject();
  let sources = await readSources(config);
  const build = (options) => buildReport(sources, { asOf: "2024-08-15", ...options }).report;
  const councils = (options) =>
    build(options)
      .councils.filter(({ last_act }) => last_act)
      .map(({ label, acts, status }) => `${label} ${acts} ${status}`);

  expect(councils()).toEqual(["CMN 2 silent", "CNS 2 silent", "CONAMA 1 active"]);
  expect(build({ councils: ["CNAS"] }).councils).toMatchObject([{ acts: 0, last_act: null, status: "silent" }]);
  const later = build({ asOf: "2025-01-15", councils: ["CMN,CNS"] });
  expect(later.councils).toMatchObject([
    { status: "active", typologies: { GEST: 1 }, unclassified: 1, months: { "2024-01": 1, "2024-11": 1 } },
    { status: "unknown", months_since: { complete: 6, partial: 1, not_ingested: 4 } },
  ]);
  expect(downloadCommands(later.to_download)).toEqual(["make ingest-mensal MES=2024-08..2024-12"]);
  expect(councils({ councils: ["cns,Conselho Monetário Nacional"], exclude: ["31"] })).toEqual(["CNS 2 silent"]);
  expect(councils({ origin: "PLANILHA" })).toEqual(["CMN 0 silent", "CNS 1 silent", "CONAMA 0 active"]);
  expect(councils({ years: [2023, 2023] })).toEqual(["CNS 1 active"]);
  expect(councils({ silentAfter: 3 })).toContain("CONAMA 1 silent");
  expect(() => build({ councils: ["CONANA"] })).toThrow("no council is known");

  const report = async (...args) => JSON.parse((await run("report", "--json", ...args)).stdout);
  const cited = await report("--exclude", "CMN");
  const page = readFileSync(join(folder, cited.files[1]), "utf8");
  const { sheets } = await readXlsx(readFileSync(join(folder, cited.files[0])));
  const rows = Object.fromEntries(sheets.map(({ name, rows }) => [name, rows]));
  expect(rows["Por ano"].slice(1)).toEqual([
    ["CNS", 2023, 0, 0, 0, 1, 0, 0, 0, 1, 0, expect.any(Number)],
    ["CNS", 2024, 1, 0, 0, 0, 0, 0, 0, 1, 7, expect.any(Number)],
    ["CONAMA", 2024, 0, 0, 0, 0, 0, 0, 1, 1, 7, expect.any(Number)],
  ]);
  expect(rows["Por mês"].slice(8, 10)).toEqual([
    ["2024-07", "coletado", 23, 0, 0, null],
    ["2024-08", "não coletado", 0, null, null, expect.stringMatching(/^01 02 05 /)],
  ]);
  const table = readFileSync(join(folder, cited.files[2]), "utf8").trim().split("\r\n");
  expect([table.length, rows["Por conselho"].length]).toEqual([75, 75]);
  expect(table.at(-1)).toMatch(/^"Total",,1,0,0,1,0,0,1,3,,,,,,,0,33.3,0,0,33.3,0,0,33.3,100,\d+,7,/);
  expect(rows.Atos.flat()).toContain(MARKUP);
  expect(page).not.toContain(MARKUP);

  // A month with no council's act changes what was ingested, and makes no new version of the acts.
  await persist([...wholeMonth(8), article(90, { artCategory: "Outro", title: "ATA DO CNS", pubDate: "01/08/2024" })]);
  expect(await run("report", "--no-files")).toMatchObject({ code: 0, stderr: expect.stringContaining("make cdc") });
  await sync(config);
  await classify(connection, { acts: [2], typology: "IP", reviewer: "Revisão" });
  await sync(config);
  sources = await readSources(config);
  expect(build({ councils: ["CNS"] })).toMatchObject({
    version: 1,
    councils: [{ typologies: { IP: 1 }, status: "unknown", awaiting_review: 1 }],
  });
  expect(await isBehind(connection, config, sources)).toBe(false);
  await dismissArticles(connection, ["90"]);
  expect(await isBehind(connection, config, sources)).toBe(true);
  expect(await report(...cited.command.split(" ").slice(2))).toEqual(cited);
  expect(readFileSync(join(folder, cited.files[1]), "utf8")).toBe(page);
  expect((await readSources(config, { lakeVersion: 0 })).edicoes.table.version).toBe(0);
});

test("the deposit has the counted acts, her variables and the lake's versions, and no name unless asked", async () => {
  const { config, connection, folder, persist, run, sql } = await studiedProject();
  const erratum = { title: "RETIFICAÇÃO", text: "<p>Na Resolução nº 10/2024, leia-se</p>", pubDate: "06/11/2024" };
  await persist([article(91, erratum), article(92, { title: "SÚMULA &amp; ATA", pubDate: "06/11/2024" })]);
  await sql(
    "insert into anotacao (ato_id, variavel, valor) values (1, 'Quem leu', 'por REVISAO'), (2, 'Eixo', '=1+1')",
  );
  await setAttributes(connection, "CNS", ["Ministério=Saúde"]);
  expect(await run("deposit")).toMatchObject({ code: 2, stderr: expect.stringContaining("make cdc") });
  await sync(config);

  const bytes = (name) => readFileSync(join(folder, "out", name));
  const table = (name) => parquetReadObjects({ file: new Uint8Array(bytes(`${name}.parquet`)).buffer });
  await run("deposit", "--output", "out", "--reviewers");
  expect((await table("atos"))[1]).toMatchObject({ revisor: "Revisão", var_quem_leu: "por REVISAO" });
  const { files } = JSON.parse((await run("deposit", "--output", "out", "--json")).stdout);
  expect(files.map((file) => basename(file)).sort()).toEqual(readdirSync(join(folder, "out")).sort());
  expect(files.filter((file) => /Revisão|REVISAO/.test(bytes(basename(file))))).toEqual([]);

  const { resources, lake } = JSON.parse(bytes("datapackage.json"));
  expect(lake.versions).toEqual({ atos: 1, edicoes: 1, conselhos: 1 });
  for (const { path, hash } of resources)
    expect(hash).toBe(`sha256:${createHash("sha256").update(bytes(path)).digest("hex")}`);
  expect(await table("atos")).toMatchObject([
    { origem: "PLANILHA", data_publicacao: new Date("2023-12-20") },
    { ato_id: 1, var_quem_leu: "por #2" },
    { referencia: MARKUP, var_eixo: "=1+1" },
    {},
    {},
    { natureza: "SUMULA", referencia: "SÚMULA & ATA" },
  ]);
  expect(String(bytes("atos.csv"))).toContain(`"'=1+1"`);
  expect(await table("correcoes")).toMatchObject([{ natureza: "RETIFICACAO", original_id: 1 }]);
  expect(await table("por_conselho")).toContainEqual(
    expect.objectContaining({ conselho: "CNS", total: 2, pct_def: 50, var_ministerio: "Saúde" }),
  );
  expect((await table("por_variavel")).at(-2)).toMatchObject({ de: "conselho", valor: "Saúde", total: 2 });
  expect((await run("deposit", "--output", "sql")).stderr).toContain("holds other files");
});

test("a month is complete with the ordinary edition of each working day", () => {
  const missing = (month, editions = []) => coverageOf(editions)(month).missing_days.map((day) => Number(day.slice(8)));
  const holidays = {
    "2026-02": [16, 17],
    "2025-04": [18, 21],
    "2025-06": [19],
    "2019-04": [19],
    "2008-03": [21],
    "2024-11": [15, 20],
    "2023-11": [2, 15],
  };
  for (const [month, expected] of Object.entries(holidays)) {
    const days = Array.from({ length: 28 }, (_, index) => index + 1);
    const weekdays = days.filter((day) => new Date(`${month}-${String(day).padStart(2, "0")}`).getUTCDay() % 6 !== 0);
    expect(
      weekdays.filter((day) => !missing(month).includes(day)),
      month,
    ).toEqual(expected);
  }
  const all = coverageOf([])("2025-08").missing_days.map((data_publicacao) => ({ data_publicacao, ordinaria: true }));
  const status = (editions) => coverageOf(editions)("2025-08").status;
  expect([status(all), status(all.slice(1)), status([])]).toEqual(["complete", "partial", "not_ingested"]);
  const older = (arquivo) => status(all.map((day) => ({ ...day, ordinaria: null, arquivo })));
  expect([older("S01082025.zip"), older("2025-08-01-DO1E.zip")]).toEqual(["complete", "not_ingested"]);
  const numbered = (days) => days.map((day, index) => ({ ...day, numero: 144 + index }));
  expect(missing("2025-08", numbered(all).toSpliced(3, 1))).toEqual([6]);
  expect(missing("2025-08", numbered(all.toSpliced(3, 1))), "a day with no edition").toEqual([]);
});

test("an extra edition or a damaged one does not cover its day, and DATA= passes over no file in silence", async () => {
  const { bronze, persist, save, sql } = await councilProject();
  const day = (id, pubDate, given) => article(id, { pubDate, editionNumber: "37", ...given });
  const entries = [day(1, "24/02/2026"), day(2, "25/02/2026"), day(3, "26/02/2026", { pubName: "DO1E" })];
  const covered = async () =>
    (await sql("select data_publicacao::text as day from edicao where ordinaria")).map(({ day }) => day);
  await persist([...entries, ["515_20260225_4.xml", "<xml>"]], "S01022026.zip");
  expect(await covered()).toEqual(["2026-02-24"]);

  for (const name of ["2026-02-25_do1", "25.02.2026", "2026-02-26-DO1", "2026-02-25-DO3", "baixado"])
    save(`data/bronze/${name}.zip`, "");
  const warnings = [];
  const files = chooseFiles(bronze, [], "2026-02-25", { warn: (text) => warnings.push(text) });
  expect(files.map((file) => basename(file))).toEqual(["25.02.2026.zip", "2026-02-25_do1.zip"]);
  expect(warnings).toEqual([expect.stringMatching(/baixado.zip.*S01022026.zip/)]);
});
