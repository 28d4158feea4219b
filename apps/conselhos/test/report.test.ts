import { readFileSync } from "node:fs";
import { join } from "node:path";
import { readXlsx } from "hucre/xlsx";
import { expect, test } from "vitest";
import { sync } from "../../../src/commands/sync.js";
import { classify } from "../src/acts/classify.js";
import { coverageOf, readEditions } from "../src/report/coverage.js";
import { openActs } from "../src/report/lake.js";
import { buildReport } from "../src/report/report.js";
import { article, MARKUP, studiedProject } from "./support.js";

test("the report tells silence from months never ingested, filters, and prints an earlier version again", async () => {
  const { config, connection, folder, persist, run } = await studiedProject();
  const [table, editions] = [await openActs(config), await readEditions(config)];
  const build = async (options) => (await buildReport(table, { asOf: "2025-01-15", editions, ...options })).report;
  const councils = async (options) =>
    (await build(options)).councils.map(({ label, acts, status }) => `${label} ${acts} ${status}`);

  expect((await build()).councils).toMatchObject([
    {
      label: "CMN",
      status: "active",
      typologies: { GEST: 1 },
      unclassified: 1,
      months: { "2024-01": 1, "2024-11": 1 },
    },
    { label: "CNS", status: "silent", months_since: { complete: 6, partial: 1, not_ingested: 4 } },
    { label: "CONAMA", status: "unknown", months_since: { complete: 3, partial: 1, not_ingested: 4 } },
  ]);
  expect(await councils({ councils: ["cns,Conselho Monetário Nacional"], exclude: ["31"] })).toEqual(["CNS 2 silent"]);
  expect(await councils({ origin: "PLANILHA" })).toEqual(["CNS 1 silent"]);
  expect(await councils({ years: [2023, 2023] })).toEqual(["CNS 1 active"]);
  expect(await councils({ years: [2025, 2025], silentAfter: 3 })).toEqual([
    "CMN 0 active",
    "CNS 0 silent",
    "CONAMA 0 silent",
  ]);
  await expect(build({ councils: ["CONANA"] })).rejects.toMatchObject({
    remedy: expect.stringContaining("Meio Ambiente"),
  });

  const report = async (...args) => JSON.parse((await run("report", "--json", ...args)).stdout);
  const cited = await report("--exclude", "CMN");
  const page = readFileSync(join(folder, cited.files[1]), "utf8");
  const { sheets } = await readXlsx(readFileSync(join(folder, cited.files[0])));
  const rows = Object.fromEntries(sheets.map(({ name, rows }) => [name, rows]));
  expect(rows["Por ano"].slice(1)).toEqual([
    ["CNS", 2023, 0, 0, 0, 1, 0, 0, 0, 1],
    ["CNS", 2024, 1, 0, 0, 0, 0, 0, 0, 1],
    ["CONAMA", 2024, 0, 0, 0, 0, 0, 0, 1, 1],
  ]);
  expect(rows["Por mês"].slice(8, 10)).toEqual([
    ["2024-07", "coletado", 1, 0, 0],
    ["2024-08", "não coletado", 0, null, null],
  ]);
  expect(rows.Atos.flat()).toContain(MARKUP);
  expect(page).not.toContain(MARKUP);

  // A month with no council's act changes what was ingested, and makes no new version of the acts.
  await persist([article(90, { artCategory: "Outro", pubDate: "01/08/2024" })], "S01082024.zip");
  await sync(config);
  await classify(connection, { acts: [2], typology: "IP", reviewer: "Revisão" });
  await sync(config);
  expect(await report("--exclude", "CMN")).toMatchObject({
    version: 1,
    councils: [{ typologies: { IP: 1 }, months_since: { complete: 7 } }, {}],
  });
  expect(await report(...cited.command.split(" ").slice(2))).toEqual(cited);
  expect(readFileSync(join(folder, cited.files[1]), "utf8")).toBe(page);
  const {
    as_of,
    coverage_version,
    councils: again,
  } = await report("--exclude", "CMN", "--lake-version", "0", "--no-files", "--as-of", cited.as_of);
  expect([as_of, coverage_version, again]).toEqual([cited.as_of, 0, cited.councils]);
});

test("a month is complete with its monthly file, or with nearly all of its weekdays", () => {
  const edition = (arquivo, day, gravada_em = "2024-06-15T00:00:00Z") => ({
    arquivo,
    data_publicacao: day,
    gravada_em,
  });
  const status = (...editions) => coverageOf(editions, [])("2024-05").status;
  const days = (count) =>
    Array.from({ length: count }, (_, day) => edition("a.zip", `2024-05-${String(day + 1).padStart(2, "0")}`));
  expect(status(edition("mensal/2024-05/1-a/S01052024.zip", "2024-05-02"))).toBe("complete");
  expect(status(edition("inlabs/S01052024.zip", "2024-05-02", "2024-05-20T00:00:00Z"))).toBe("partial");
  expect(status(edition("inlabs/S01052024_Parte1.zip", "2024-05-02"))).toBe("partial");
  expect([status(...days(27)), status(...days(26)), status()]).toEqual(["complete", "partial", "not_ingested"]);
});
