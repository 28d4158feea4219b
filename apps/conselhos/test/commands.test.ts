import { expect, test } from "vitest";
import { loadDemo } from "../src/demo/demo.js";
import { article, councilProject, zip } from "./support.js";

test("the commands take a ZIP to a classified act, and say what went wrong on the way", async () => {
  const { save, connection, run } = await councilProject();
  await loadDemo(connection);
  const entries = [article(1), article(2, { artCategory: "Ministério/Comitê de Teste" }), ["ruim\x1b.xml", "<xml>"]];
  save("data/bronze/2026-02-25-DO1.zip", await zip(entries));

  const persisted = await run("persist", "--date", "25/02/2026");
  expect(persisted).toMatchObject({ code: 3, stdout: expect.stringContaining("3 entries: 1 new, 0 new version") });
  expect(persisted.stderr).toMatch(/ruim\\u001b\.xml is not well-formed.*make demo-clear/s);

  expect((await run("aliases")).stdout).toMatch(/1 {2}INDEFINIDO {2}Comitê de Teste/);
  const created = await run("aliases", "new", "Comitê de Teste", "--acronym", "CT", "--json");
  expect(JSON.parse(created.stdout)).toMatchObject({
    council: { name: "Comitê de Teste" },
    files: [{ acts: { new: 1 } }],
  });

  expect((await run("classify", "313", "gest", "--reviewer", "Revisão")).stdout).toContain("Act 313 is GEST");
  expect((await run("acts", "313")).stdout).toMatch(/CT, 2026-02-25, version 1; GEST, by Revisão\nTexto 2/);

  expect((await run("acts", "--limit", "0")).code).toBe(2);

  save("cnas.csv", "ID_VERSAO;DATA\n1;13/04/2005\n2;ontem\n");
  expect(await run("import-sheet", "cnas.csv")).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("cnas: 1 row of Conselho Nacional de Assistência Social"),
    stderr: expect.stringContaining('not loaded: cnas, row 3: "ontem" is not a plausible day'),
  });
});
