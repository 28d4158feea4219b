import { showRows } from "../../src/cli/render/rows.js";
import { storedTable } from "../../src/commands/stored-tables.js";
import { defineConfig } from "../../src/config/load.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { retentionProperties } from "../../src/delta/log/properties.js";
import { LocalStorage } from "../../src/storage/local.js";
import { collect, createTable } from "./delta.js";
import { runCommand, tempFolder } from "./fixtures.js";

export const ODD = "=1+1\u001b[2J\u009b";

/** Tables `kept` (forever, no key) and `t`: at version 1 each holds "old", at version 2 two other rows. */
export async function createLake() {
  const lake = new LocalStorage(tempFolder());
  const tables = {};
  for (const [name, configuration] of [
    ["t", { "pg2delta.key": '["id"]' }],
    ["kept", retentionProperties("forever")],
  ]) {
    const table = await createTable({ storage: lake.at(name), configuration });
    const old = await table.append([{ id: 1, v: "old" }]);
    const add = await table.file([{ id: 1, v: ODD }, { id: 2n ** 63n - 1n }]);
    await table.commit({ remove: removeAction(old, true) }, { add });
    tables[name] = table;
  }
  await lake.put("_pg2delta/slot/state.json", Buffer.from("{}"));
  const config = defineConfig({ lake: lake.location });
  const show = async (name, options) =>
    (await collect(showRows(await storedTable(config, name), { format: "table", ...options }))).join("");
  return { lake, tables, config, show, run: (...args) => runCommand("pg2delta", [...args, "--lake", lake.location]) };
}
