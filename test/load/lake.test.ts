import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sync } from "../../src/commands/sync.js";
import { loadConfig } from "../../src/config/load.js";
import { DeltaTable } from "../../src/delta/table.js";
import { load } from "../../src/load/run.js";
import { createDatabase, tempFolder } from "../support/fixtures.js";
import { NOW, setUp } from "./support.js";

async function lakeRows(config, ...columns) {
  const table = await DeltaTable.open(join(config.lake, config.tables[0].name));
  const rows = [];
  for await (const row of table.rows()) rows.push(columns.map((column) => row[column]));
  return rows.sort();
}

async function example(files) {
  const folder = tempFolder();
  cpSync("examples/ons/pg2delta.yaml", join(folder, "pg2delta.yaml"));
  return loadConfig(join(folder, "pg2delta.yaml"), { DATABASE_URL: (await createDatabase()).url, ONS_FILES: files });
}

test("a revision reaches the lake, and a third pass downloads nothing", async () => {
  const { config, put, requests } = await setUp(
    { key: "id" },
    { lake: "lake", tables: { data: { table: "raw.data" } } },
  );
  const pass = async (body) => {
    await put(body);
    return (await sync(config())).tables[0];
  };
  await pass("id;name\na;one\nb;two\nc;three\n");

  const revision = "id;name;note\na;one;\nb;changed;why\n";
  await pass(revision);
  expect(await lakeRows(config(), "id", "name", "note")).toEqual([
    ["a", "one", null],
    ["b", "changed", "why"],
  ]);

  expect(await pass(revision)).toMatchObject({ inserted: 0, updated: 0, deleted: 0 });
  expect(requests).toEqual([`HEAD ${NOW}`]);

  expect(await pass(revision.replace("why", "because"))).toMatchObject({
    strategy: "incremental",
    fetched: 1,
    updated: 1,
  });
});

test("the lake follows a column that widens", async () => {
  const { config, put } = await setUp({ key: "id" }, { lake: "lake", tables: { data: { table: "raw.data" } } });
  for (const body of ["id;size;later\na;1;\nb;2;\n", "id;size;later\na;1;\nb;2.5;0.5\n"]) {
    await put(body);
    await sync(config());
  }
  expect(await lakeRows(config(), "size", "later")).toEqual([
    ["1.000000", null],
    ["2.500000", "0.500000"],
  ]);
});

test("the ONS example takes a synthetic month to the lake", async () => {
  const files = tempFolder();
  writeFileSync(
    join(files, "RESTRICAO_COFF_FOTOVOLTAICA_2025_01.csv"),
    `id_subsistema;id_ons;din_instante;val_geracao;val_disponibilidade;val_geracaoreferencia;cod_razaorestricao;cod_origemrestricao
NE;A;2025-01-01 00:00:00;1.234;2.5;0.0;;
NE;A;2025-01-01 00:30:00;0.5;2.5;1.5;ENE;SIS
`,
  );
  const config = await example(files);
  await load(config);
  await sync(config);
  expect(await lakeRows(config, "mes", "val_geracao")).toEqual([
    ["2025-01", "0.500000"],
    ["2025-01", "1.234000"],
  ]);
});

test("ONS's own solar file gives 13,632 rows in the lake", async ({ skip }) => {
  skip(!process.env.PG2DELTA_SAMPLES, "PG2DELTA_SAMPLES does not name the folder of real files");
  const config = await example(join(process.env.PG2DELTA_SAMPLES, "ons"));
  await load(config);
  await sync(config);
  expect(await lakeRows(config, "id_ons")).toHaveLength(13_632);
});
