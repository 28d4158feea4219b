import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import yazl from "yazl";
import { sync } from "../../../src/commands/sync.js";
import { Connection } from "../../../src/postgres/connection.js";
import { createDatabase, runCommand, tempFolder } from "../../../test/support/fixtures.js";
import { classify } from "../src/acts/classify.js";
import { migrate } from "../src/database/migrate.js";
import { Bronze } from "../src/dou/bronze.js";
import { persist } from "../src/dou/persist.js";
import { loadPipeline } from "../src/report/lake.js";
import { importSheet } from "../src/sheet/import.js";

export async function open(url) {
  const connection = await Connection.open(url);
  onTestFinished(() => connection.close());
  return connection;
}

/** A migrated council database with no acts. */
export async function councilDatabase() {
  const database = await createDatabase();
  const connection = await open(database.url);
  await migrate(connection);
  return { ...database, connection };
}

/** A council database with its first migrations: by default the two of the first release. */
export async function releasedDatabase(migrations = 2) {
  const database = await createDatabase();
  await database.sql("create table migracao (nome text primary key, aplicada_em timestamptz not null default now())");
  for (const name of readdirSync("sql").sort().slice(0, migrations)) {
    await database.sql(`${readFileSync(`sql/${name}`, "utf8")}; insert into migracao values ('${name}')`);
  }
  return database;
}

/** A database and a folder; `persist` zips the entries, saves them outside bronze and persists that file. */
export async function councilProject() {
  const database = await councilDatabase();
  const folder = tempFolder();
  const bronze = new Bronze(folder);
  const save = (name, bytes) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, bytes);
    return path;
  };
  const persistZip = async (entries, name = "2026-02-25-DO1.zip") => {
    const path = save(name, Buffer.isBuffer(entries) ? entries : await zip(entries));
    const { files, failures } = await persist(database.connection, bronze, [path]);
    if (failures.length > 0) throw failures[0].error;
    return files[0];
  };
  const run = (...args) =>
    runCommand("conselhos", args, { cwd: folder, env: { CONSELHOS_DATABASE_URL: database.url } });
  return { ...database, folder, bronze, save, persist: persistZip, run };
}

/** A project with the shipped pipeline, and a slot of its own. */
export async function shippedPipeline() {
  const project = await councilProject();
  for (const path of ["pg2delta.yaml", "sql/lake"]) cpSync(path, join(project.folder, path), { recursive: true });
  const config = await loadPipeline(project.folder, project.url);
  config.source.slot = project.name;
  return { ...project, config };
}

/** `entries` are [name, content] pairs; a name that ends in a slash is a folder. */
export function zip(entries, options = {}) {
  const file = new yazl.ZipFile();
  // Not the clock's, so that the same entries always make the same file.
  const mtime = new Date("2026-02-25T12:00:00Z");
  for (const [name, content] of entries) {
    if (name.endsWith("/")) file.addEmptyDirectory(name, { mtime });
    else file.addBuffer(Buffer.from(content), name, { mtime, ...options });
  }
  file.end();
  return buffer(file.outputStream);
}

export const CMN = "Ministério da Fazenda/Conselho Monetário Nacional";

/** A ZIP entry in the gazette's format. Whatever else is given becomes an attribute. */
export function article(id, { part, title = `RESOLUÇÃO Nº ${id}`, text = `<p>Texto ${id}</p>`, ...given } = {}) {
  const attributes = { id: `4${id}`, name: "ato", pubName: "DO1", artType: "Resolução", pubDate: "25/02/2026" };
  const all = Object.entries({ ...attributes, artCategory: CMN, idMateria: id, ...given });
  const written = all.filter(([, value]) => value !== undefined).map(([name, value]) => `${name}="${value}"`);
  return [
    `515_20260225_${id}${part ? `-${part}` : ""}.xml`,
    `\uFEFF<xml><article ${written.join(" ")}>\r\n<body><Identifica><![CDATA[ ${title}]]></Identifica><Ementa />` +
      `<Texto><![CDATA[${text}]]></Texto></body><Midias /></article></xml>`,
  ];
}

export const MARKUP = `="'><img src=x onerror=alert(1)>&amp`;

/** An article of no council for each weekday of a month of 2024. */
export function wholeMonth(month) {
  return Array.from({ length: 31 }, (_, index) => new Date(Date.UTC(2024, month - 1, index + 1)))
    .filter((day) => day.getUTCMonth() === month - 1 && day.getUTCDay() % 6 !== 0)
    .map((day) => day.getUTCDate())
    .map((day) => article(1000 + month * 40 + day, { artCategory: "Outro", pubDate: `${day}/${month}/2024` }));
}

/**
 * A synced lake of 2024. January to July were ingested whole, and one day of November. CMN published in January and
 * November, CNS only in January (and in the spreadsheet, in December 2023), and CONAMA only in April.
 */
export async function studiedProject() {
  const project = await shippedPipeline();
  const { connection, persist, save, config } = project;
  const byMonth = {
    1: [{}, { artCategory: "Ministério/Conselho Nacional de Saúde", title: MARKUP }],
    4: [{ artCategory: "Ministério/CONAMA" }],
    11: [{}],
  };
  for (const month of [1, 2, 3, 4, 5, 6, 7, 11]) {
    const entries = (byMonth[month] ?? []).map((given, index) =>
      article(month * 10 + index, { ...given, pubDate: `05/${month}/2024` }),
    );
    await persist([...entries, ...(month === 11 ? [] : wholeMonth(month))], `${month}.zip`);
  }
  await importSheet(connection, save("cns.csv", "ID_VERSAO;DATA;TIPOLOGIA\n1;20/12/2023;AUTO"));
  await classify(connection, { acts: [1], typology: "GEST", reviewer: "Revisão" });
  await classify(connection, { acts: [2], typology: "DEF", reviewer: "Revisão" });
  await sync(config);
  return project;
}
