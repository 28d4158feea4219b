// Runs shapes: functions that measure one kind of workload at a given size, each in a new database and lake.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { timedCommand } from "./measure.mjs";

export const round = (value) => Number(value.toPrecision(3));

export async function benchShapes(group, shapes, { server, sources, folder, wanted }) {
  const results = {};
  for (const [shape, sizes] of shapes.filter(([{ name }]) => wanted(`${group}-${name}`))) {
    results[shape.name] = [];
    for (const size of sizes) {
      const measure = (context) => shape(context, size);
      results[shape.name].push(await withPipeline(server, sources, join(folder, "lake-shape"), measure));
    }
    console.table(results[shape.name]);
  }
  return results;
}

/** Gives `measure` a new database and lake, and returns its figures only if the lake then equals the source. */
async function withPipeline(server, sources, folder, measure) {
  const admin = (statement) => sources.withConnection(`${server}/postgres`, {}, (db) => db.query(statement));
  const [url, lake] = [`${server}/bench_lake`, join(folder, "lake")];
  let config;
  const configurePipeline = (settings) => {
    const input = { source: { url }, lake, ...settings };
    writeFileSync(join(folder, "pg2delta.yaml"), JSON.stringify(input));
    config = sources.defineConfig(input, folder);
  };
  const configure = (settings) => configurePipeline({ tables: { t: { table: "public.t", ...settings } } });
  const sync = async (options) => {
    const { storage, cost } = sources.metered(await sources.openStorage(lake), options);
    await sources.sync(config, { storage });
    return cost;
  };
  const command = (...args) => timedCommand("pg2delta", args, { cwd: folder });
  mkdirSync(folder);
  await admin("create database bench_lake");
  const figures = await sources.withConnection(url, {}, (db) =>
    measure({
      url,
      sql: (statement) => db.query(statement),
      sync,
      command,
      configure,
      configurePipeline,
      folder,
      lake,
      sources,
    }),
  );
  await command("verify");
  await admin("drop database bench_lake with (force)");
  rmSync(folder, { recursive: true });
  return figures;
}
