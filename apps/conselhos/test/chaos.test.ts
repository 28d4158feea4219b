import { execFile } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { clearDemo, loadDemo } from "../src/demo/demo.js";
import { article, councilProject } from "./support.js";

test("make cdc-chaos kills a sync and recovers, and never touches a real act", async () => {
  const { folder, url, name, connection, sql, persist } = await councilProject();
  cpSync("sql/lake", join(folder, "sql/lake"), { recursive: true });
  writeFileSync(join(folder, "pg2delta.yaml"), readFileSync("pg2delta.yaml", "utf8").replace("conselhos_lake", name));
  const options = { cwd: folder, env: { ...process.env, CONSELHOS_DATABASE_URL: url } };
  const chaos = () => promisify(execFile)(process.execPath, [resolve("scripts/cdc-chaos.mjs")], options);
  await loadDemo(connection);
  await persist([article(1)]);

  expect((await chaos()).stdout).toMatch(/wrote version 1, and was killed.*had to write 0\..*At version 1,/s);
  await clearDemo(connection);
  await expect(chaos()).rejects.toMatchObject({ code: 2, stderr: expect.stringContaining("no synthetic act") });
  expect(await sql("select from classificacao")).toEqual([]);
});
