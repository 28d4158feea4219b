import { expect, test } from "vitest";
import { classify } from "../src/acts/classify.js";
import { listActs } from "../src/acts/list.js";
import { createCouncil, dismissNames, resolveName } from "../src/councils/decide.js";
import { Directory } from "../src/councils/directory.js";
import { isGeneric, nameKey } from "../src/councils/names.js";
import { listQueue } from "../src/councils/queue.js";
import { persist } from "../src/dou/persist.js";
import { article, councilDatabase, councilProject } from "./support.js";

const under = (category, ...ids) => ids.map((id) => article(id, { artCategory: category }));

async function bringIn({ connection, bronze, sql }, decision) {
  const files = (await decision).revisit.map((file) => bronze.path(file));
  await persist(connection, bronze, files);
  const acts = await sql(
    "select concat_ws(' ', id_dou, versao, sigla) as act from ato join orgao o on o.id = orgao_id",
  );
  return acts.map(({ act }) => act).sort();
}

test.each([
  "Conselho Nacional de Saúde",
  " CONSELHO  NACIONAL DE SAUDE ",
  "Conselho Nacional de Saúde - CNS",
  "conselho nacional de saúde – cns",
  "Conselho\u00a0Nacional de Sau\u0301de (CNS)",
])("%s has the plain key", (name) => {
  expect(nameKey(name)).toBe("conselho nacional de saude");
});

test("every reference name finds its own council, and a shared acronym finds several", async () => {
  const { connection, sql } = await councilDatabase();
  const directory = await Directory.load(connection);
  for (const council of directory.councils) {
    for (const name of council.names) {
      expect(directory.choose(name)).toBe(council);
      expect(directory.councilOf(`Ministério/${name}/Plenário`)).toBe(isGeneric(nameKey(name)) ? undefined : council);
    }
  }
  for (const { nome, chave } of await sql("select nome, chave from orgao_alias")) expect(nameKey(nome)).toBe(chave);
  expect(directory.choose("Conselho Nacional de Saúde-CNS").acronym).toBe("CNS");
  expect(() => directory.choose("CNE")).toThrow(/Educação.*Esporte/);
});

test("the queue counts each article once, likely councils first", async () => {
  const project = await councilProject();
  const entries = [
    ...under("Ministério/Gabinete do Ministro", 1, 2, 3),
    ...under("Entidades de Fiscalização do Exercício das Profissões Liberais/Conselho Federal de Química", 4),
    ...under("Ministério/Comitê de Teste/Secretaria Executiva", 5),
    ...under("MINISTÉRIO/COMITE DE TESTE", 6),
    ...under("Ministério/CNE", 7),
    ...under("Ministério/Conselho Nacional da Saúde", 8),
  ];
  await project.persist(entries, "dia.zip");
  await project.persist(entries, "mês.zip");
  expect(await listQueue(project.connection)).toMatchObject([
    { name: "CNE", status: "AMBIGUO", articles: 1, candidates: [{ acronym: "CNE" }, { acronym: "CNE" }] },
    { name: "Conselho Nacional da Saúde", status: "INDEFINIDO", candidates: [{ acronym: "CNS" }] },
    { name: "Comitê de Teste", articles: 2, likely: true },
    { name: "Gabinete do Ministro", articles: 3, likely: false },
    { name: "Conselho Federal de Química", likely: false },
  ]);
});

test("a new council gets its acts from bronze, versions in the order in which they came", async () => {
  const project = await councilProject();
  const artCategory = "Ministério/Conselho de Teste/Câmara Técnica";
  await project.persist([article(1, { artCategory, text: "antes" })], "b.zip");
  await project.persist([article(1, { artCategory, text: "depois" }), ...under("Outro", 2)], "a.zip");
  const [{ id }] = await listQueue(project.connection);
  const decision = createCouncil(project.connection, String(id), { acronym: "CT" });
  expect(await bringIn(project, decision)).toEqual(["1 1 CT", "1 2 CT"]);
  expect(await project.sql("select conteudo from ato where versao = 2")).toEqual([{ conteudo: "depois" }]);
  expect(await listQueue(project.connection)).toMatchObject([{ name: "Outro" }]);
  await expect(createCouncil(project.connection, "CONSELHO DE TESTE", {})).rejects.toThrow("belongs to Conselho de");
});

test("a dismissal lasts until the name is resolved, and a wrong resolution can be corrected", async () => {
  const project = await councilProject();
  const { connection } = project;
  await project.persist([...under("Sudene/Conselho Deliberativo", 1), ...under("Sudam/Conselho Deliberativo", 2)]);
  await dismissNames(connection, ["conselho deliberativo"]);
  await project.persist(under("Sudam/CONSELHO DELIBERATIVO", 3), "outro.zip");
  expect(await listQueue(connection)).toEqual([]);
  await expect(dismissNames(connection, ["999"])).rejects.toThrow("not in the queue");

  expect(await bringIn(project, resolveName(connection, "Sudene/Conselho Deliberativo", "CNS"))).toEqual(["1 1 CNS"]);
  expect(await bringIn(project, resolveName(connection, "Sudene/Conselho Deliberativo", "CMN"))).toEqual(["1 1 CMN"]);
});

test("dismissing a known council's name warns, and says how to undo it", async () => {
  const { connection, persist } = await councilProject();
  await persist([article(1), ...under("Sudene/Conselho Deliberativo", 2)]);
  const warnings = [];
  const names = ["Conselho Deliberativo", "Conselho Monetário Nacional"];
  await dismissNames(connection, names, { debug() {}, info() {}, warn: (message) => warnings.push(message) });
  expect(warnings).toEqual([expect.stringContaining('aliases resolve "Conselho Monetário Nacional" 31')]);
});

test("a rename closes the name before it", async () => {
  const { connection, sql } = await councilDatabase();
  for (const day of ["2026-01-10", "2026-01-10"]) await resolveName(connection, "Conselho da Moeda", "CMN", day);
  const { council } = await resolveName(connection, "Conselho do Meio", "CMN", "2020-03-01");
  const names = "select nome, inicio::text, fim::text from orgao_nome where orgao_id = $1 order by fim";
  expect(await sql(names, [council.id])).toEqual([
    { nome: "Conselho Monetário Nacional", inicio: null, fim: "2020-02-29" },
    { nome: "Conselho do Meio", inicio: "2020-03-01", fim: "2026-01-09" },
    { nome: "Conselho da Moeda", inicio: "2026-01-10", fim: null },
  ]);
});

test("a person outranks a program, and a new version returns to the queue", async () => {
  const project = await councilProject();
  const { connection } = project;
  const queue = async (filter = {}) => (await listActs(connection, filter)).acts.map(({ id }) => id);
  const mark = async (typology, reviewer, more = {}) =>
    (await classify(connection, { acts: [1], typology, reviewer, ...more }))[0];
  await project.persist([article(1), article(2, { pubDate: "25/02/2027" })]);
  expect([await queue(), await queue({ year: 2027 }), await queue({ council: "CNS" })]).toEqual([[1, 2], [2], []]);

  expect(await mark("IP", "modelo", { program: true, confidence: 0.7 })).toMatchObject({ typology: "IP" });
  expect(await mark("DEF", "Revisão")).toMatchObject({ typology: "DEF" });
  expect(await mark("99", "modelo")).toMatchObject({ typology: "DEF" });
  expect(await mark("GEST", "REVISAO")).toMatchObject({ typology: "GEST", reviewer: "Revisão" });
  await expect(mark("IP", "Revisão", { program: true })).rejects.toThrow("registered as a person");
  await expect(mark("IP", "Revisão", { acts: [2, 77] })).rejects.toThrow("there is no act 77");
  expect(await queue()).toEqual([2]);

  await project.persist([article(1, { text: "retificado" })]);
  expect([await queue(), await queue({ all: true })]).toEqual([
    [3, 2],
    [3, 2],
  ]);
});
