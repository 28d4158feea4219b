import { execFile } from "node:child_process";
import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { load } from "../../src/load/run.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { tempFolder } from "../support/fixtures.js";
import { createPipeline } from "../support/pipeline.js";

const canMakeLocales = hasPostgresPrograms && existsSync("/usr/share/i18n/locales/ja_JP");

/** A server that has the yen, with no decimals, and the real, with a decimal comma. */
async function startWithCurrencies() {
  const folder = tempFolder();
  chmodSync(folder, 0o755);
  const compile = (name) =>
    promisify(execFile)("localedef", ["-i", name, "-f", "UTF-8", join(folder, `${name}.UTF-8`)]);
  await Promise.all(["ja_JP", "pt_BR"].map(compile));
  vi.stubEnv("LOCPATH", folder);
  const cluster = await startCluster().finally(() => vi.unstubAllEnvs());
  onTestFinished(cluster.stop);
  return cluster;
}

test.skipIf(!canMakeLocales)("money is read, printed and loaded in the database's currency", async () => {
  const p = await createPipeline({ server: (await startWithCurrencies()).url });
  const inLocale = (name) =>
    `alter database ${p.name} set lc_monetary = '${name}.UTF-8'; set lc_monetary = '${name}.UTF-8'`;
  await p.sql("create table t (id int, m money primary key); insert into t values (1, '12.34')");
  await p.sql("create table other (id int primary key)");
  const query = "select id, m::numeric as n, array[m] as ms from t where m > '2'";
  writeFileSync(join(p.folder, "f.csv"), "id,m\n1,1234\n");
  const files = { f: { url: "f.csv", table: "loaded", columns: { m: "money" } } };
  const tables = { t: { table: "t" }, q: { query, key: "id", numeric: "decimal(9,2)" }, other: { table: "other" } };
  p.configure({ ...tables, keyed: { table: "t", numeric: "decimal(9,2)" } }, { files });
  await p.sync();

  await p.sql(inLocale("ja_JP"));
  expect(await p.sync()).toMatchObject({
    t: { reason: expect.stringContaining("lc_monetary") },
    other: { reason: null },
  });
  expect(await p.rows("t")).toEqual([[1, "￥1,234"]]);
  expect(await p.rows("q")).toEqual([[1, "1234.00", ["1234.00"]]]);
  await expect(load(p.config)).rejects.toThrow("money has 0 decimals");

  await p.step("t", inLocale("pt_BR"));
  expect(await p.step("t", "update t set m = '1.234,56'")).toMatchObject({ reason: null, inserted: 1, deleted: 1 });
  await p.expectEqual("keyed", "table t");
  expect(await p.rows("q")).toEqual([[1, "1234.56", ["1234.56"]]]);
  await load(p.config);
  expect(await p.sql("select m::numeric from loaded")).toEqual([{ m: "1234.00" }]);
});
