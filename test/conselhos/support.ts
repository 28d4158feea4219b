import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import yazl from "yazl";
import { migrate } from "../../src/conselhos/database/migrate.js";
import { Bronze } from "../../src/conselhos/dou/bronze.js";
import { persist } from "../../src/conselhos/dou/persist.js";
import { Connection } from "../../src/postgres/connection.js";
import { createDatabase, tempFolder } from "../support/fixtures.js";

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
  return { ...database, folder, bronze, save, persist: persistZip };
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
