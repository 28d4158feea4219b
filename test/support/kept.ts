import { expect } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { holdings } from "../../src/delta/schema/keep.js";
import { loadedTable } from "./pipeline.js";

export async function allRows(p, name = "t") {
  const rows = [];
  for await (const row of (await p.table(name)).rows()) rows.push(row);
  return rows;
}

/** Each row as text, such as `1 a` or `1 a closed`, by key and then by age. */
export async function versions(p, columns = ["id", "v"], name = "t") {
  const age = (row) => `${String(row[columns[0]]).padStart(9)} ${row._valid_from}`;
  return (await allRows(p, name))
    .sort((a, b) => age(a).localeCompare(age(b)))
    .map(
      (row) =>
        columns.map((column) => String(row[column])).join(" ") + (row._valid_to || row._deleted_at ? " closed" : ""),
    );
}

/** Runs each statement and a sync, which `verify` must agree with. Returns the last report. */
export async function steps(p, ...statements) {
  let report: unknown;
  for (const statement of statements) {
    await p.sql(statement);
    [report] = Object.values(await p.sync());
  }
  expect(await verify(p.config)).toMatchObject({ ok: true, tables: [{ status: "equal" }] });
  return report;
}

/** A table with `1 a closed`, `1 a2`, `2 b closed` and `3 c`. */
export async function withHistory(settings = {}) {
  const p = await loadedTable({ keep: "history", ...settings });
  await steps(p, "update t set v = 'a2' where id = 1; delete from t where id = 2");
  return p;
}

/** The files of `current`, `past` or `mixed` rows in a table that keeps history. */
export const filesOf = async (p, rows, name = "t") =>
  (await p.table(name)).files.filter((add) => holdings(add, "_valid_to") === rows);
