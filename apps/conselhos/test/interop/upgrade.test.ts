// A project that the last release made goes on: its database, its lake, its citations and its backups.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { createDatabase, tempFolder } from "../../../../test/support/fixtures.js";
import { article, wholeMonth, zip } from "../support.js";

/** `.ci/run` builds each release there, from the project's history. */
const RELEASES = process.env.PG2DELTA_RELEASES;

test.runIf(RELEASES)("a project of 142f574 with classifications upgrades with nothing lost", async () => {
  const { url, sql } = await createDatabase();
  const options = { cwd: tempFolder(), env: { ...process.env, CONSELHOS_DATABASE_URL: url } };
  const commandsOf =
    (root) =>
    async (name, ...args) => {
      const all = [join(root, `dist/${name}.cjs`), ...args, "--json"];
      return JSON.parse((await promisify(execFile)(process.execPath, all, options)).stdout);
    };
  const [old, now] = [join(RELEASES, "142f574"), resolve(".")].map(commandsOf);
  const act = (id, given) => article(id, { pubDate: "05/01/2024", ...given });
  const entries = [
    act(1, { title: "RESOLUÇÃO P&amp;D Nº 1" }),
    act(2, { title: "RESOLUÇÃO P&amp;D Nº 1 (*)", text: "<p>Republicada por ter saído com erro.</p>" }),
    act(3, { title: "ATA DO CNS", artCategory: "Outro" }),
  ];
  writeFileSync(join(options.cwd, "a.zip"), await zip([...entries, ...wholeMonth(1)]));
  await old("conselhos", "setup");
  await old("conselhos", "persist", "a.zip");
  await old("conselhos", "classify", "1-2", "DEF", "--reviewer", "Revisão", "--note", "nota");
  await old("pg2delta", "sync");
  const cited = await old("conselhos", "report", "--as-of", "2024-02-15");
  const { file } = await old("conselhos", "backup");
  const classifications = await sql("select * from classificacao order by id");

  const expectUpgraded = async () => {
    await now("pg2delta", "sync");
    const report = await now("conselhos", "report", "--as-of", "2024-02-15", "--silent-after", "1");
    expect(report).toMatchObject({ acts: 1, corrections: 1, behind: false, months: [{ status: "complete" }] });
    expect(report.councils.filter(({ status }) => status !== "silent")).toMatchObject([
      { acronym: "CMN", typologies: { DEF: 1 }, last_act_reference: "RESOLUÇÃO P&D Nº 1" },
      { acronym: "CNS", status: "unknown", awaiting_review: 1 },
    ]);
    expect(await sql("select * from classificacao order by id")).toEqual(classifications);
  };
  await now("conselhos", "setup");
  expect(await now("conselhos", "report")).toMatchObject({ behind: true });
  await expectUpgraded();
  expect(await now("conselhos", ...cited.command.split(" ").slice(1))).toMatchObject({
    acts: 2,
    councils: cited.councils,
  });
  expect((await now("conselhos", "persist")).files).toMatchObject([{ acts: { new: 0, new_version: 0, unchanged: 2 } }]);
  await now("conselhos", "restore", file, "--yes");
  await expectUpgraded();
  expect(await now("pg2delta", "verify")).toMatchObject({ ok: true });
  await now("pg2delta", "drop", "--yes");
});
