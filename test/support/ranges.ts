import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { stage } from "../../src/commands/stage.js";
import { createPipeline } from "./pipeline.js";

/** A pipeline that is to mirror `t`, whose 1,000 rows fill three ranges. `part` writes a part, and gives t's report. */
export async function staging(settings = {}, tables = {}, source = {}, options = {}) {
  const p = await createPipeline(options);
  await p.sql(`
    create table t (id int primary key, kind int, note text); create table other (id int primary key);
    insert into t select g, g % 2, md5(g::text) from generate_series(1, 1000) as g; analyze t`);
  p.configure({ t: { table: "public.t", file_size: "8kB", ...settings }, ...tables }, { source });
  const part = async (index, more = {}) => {
    const [report] = (await stage(p.config, { part: index, ...more })).tables;
    expect(report?.error).toBeUndefined();
    return report;
  };
  return Object.assign(p, { part });
}

/** As `staging`, after `stage --parts 3`. */
export async function cutTable(...args) {
  const p = await staging(...args);
  expect((await stage(p.config, { parts: 3 })).tables[0]).toMatchObject({ ranges: 3, staged: 0 });
  return p;
}

/** The names of the files under a folder of the lake. */
export function filesUnder(lake, folder) {
  const path = join(lake, folder);
  const entries = existsSync(path) ? readdirSync(path, { recursive: true, withFileTypes: true }) : [];
  return entries.filter((entry) => entry.isFile()).map(({ name }) => name);
}
