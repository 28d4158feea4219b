import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chooseFiles, persist } from "../src/dou/persist.js";
import { article, councilProject, open, zip } from "./support.js";

const NONE = {
  new: 0,
  new_version: 0,
  unchanged: 0,
  to_review: 0,
  unknown_body: 0,
  repeated: 0,
  skipped: 0,
  unreadable: 0,
};

test("council acts go in with their parts in order, and every entry is accounted for", async () => {
  const project = await councilProject();
  const inner = await zip([article(2, { part: 10, title: "", text: "c" }), article(1)]);
  const entries = [
    ["25/"],
    article(2, { part: 2, title: "", text: "b" }),
    article(1),
    article(2, { part: 1, text: "a" }),
    ["25/dentro.zip", inner],
    article(3, { artCategory: "MEC/CONSELHO  NACIONAL DE EDUCACAO - CNE/Secretaria Executiva", id: 41 }),
    article(4, { artCategory: "MCTI/Conselho Nacional de Desenvolvimento Científico e Tecnológico" }),
    article(5, { pubName: "DO2" }),
    [`${article(6)[0]}.xml`, article(6, { pubName: "DO1E", pubDate: "30/12/2025" })[1]],
    ["imagem.jpg", "jpeg"],
    ["__MACOSX/._515_20260225_1.xml", "fork"],
  ];
  const rest = { total: 13, unknown_body: 1, repeated: 1, skipped: 5 };
  expect((await project.persist(entries)).entries).toEqual({ ...NONE, ...rest, new: 6 });
  expect(
    await project.sql(`select id_dou, sigla, data_publicacao::text as day, edicao, ref_legal, conteudo
      from ato join orgao on orgao.id = orgao_id order by id_dou`),
  ).toMatchObject([
    { id_dou: "1", sigla: "CMN", day: "2026-02-25", conteudo: "<p>Texto 1</p>" },
    { id_dou: "2", ref_legal: "RESOLUÇÃO Nº 2", conteudo: "abc" },
    { id_dou: "3", sigla: "CNE" },
    { id_dou: "6", day: "2025-12-30", edicao: "DO1E" },
  ]);

  const rowVersions = "select xmin::text from ato union all select xmin::text from orgao_alias";
  const written = `${rowVersions} union all select xmin::text from materia_pendente`;
  const before = await project.sql(written);
  expect((await project.persist(entries)).entries).toEqual({ ...NONE, ...rest, unchanged: 6 });
  expect(await project.sql(written)).toEqual(before);
  expect(readdirSync(project.bronze.path(".tmp"))).toEqual([]);
});

test("changed text is the next version, bronze keeps both files, and no replay adds another", async () => {
  const project = await councilProject();
  const [first, second] = [await zip([article(1, { text: "antes" })]), await zip([article(1, { text: "depois" })])];
  await project.persist(first);
  expect(await project.persist(second)).toMatchObject({
    file: "inlabs/2026-02-25-DO1_2.zip",
    acts: { new_version: 1 },
  });
  await project.sql("update ato set conteudo = 'corrigido' where versao = 1");
  for (const file of [first, second, first]) expect((await project.persist(file)).acts.unchanged).toBe(1);
  expect(project.bronze.files().map((path) => readFileSync(path))).toEqual([first, second]);

  const twoTexts = [article(1, { text: "depois" }), article(1, { text: "enfim" })];
  expect((await project.persist(twoTexts)).entries).toMatchObject({ unchanged: 1, new_version: 1 });
  expect(await project.sql("select versao, conteudo from ato order by id")).toEqual([
    { versao: 1, conteudo: "corrigido" },
    { versao: 2, conteudo: "depois" },
    { versao: 3, conteudo: "enfim" },
  ]);
});

test("two runs at once add each act once", async () => {
  const { url, bronze, save, sql } = await councilProject();
  const path = save("mês.zip", await zip(Array.from({ length: 450 }, (_, id) => article(id + 1))));
  const connections = [await open(url), await open(url)];
  const reports = await Promise.all(connections.map((connection) => persist(connection, bronze, [path])));
  expect(reports.map(({ files }) => files[0].acts.new).sort()).toEqual([0, 450]);
  expect(await sql("select count(*)::int, max(versao) from ato")).toEqual([{ count: 450, max: 1 }]);
  expect(bronze.files()).toHaveLength(1);
});

test("a ZIP goes in whole or not at all", async () => {
  const project = await councilProject();
  await project.sql("alter table ato add constraint falha check (id_dou <> '250')");
  await expect(project.persist(Array.from({ length: 250 }, (_, id) => article(id + 1)))).rejects.toThrow("falha");
  expect(await project.sql("select id from ato")).toEqual([]);
});

test("the archive's known faults are repaired", async () => {
  const project = await councilProject();
  const early = ["2002/a.xml", article(9, { id: undefined, idMateria: undefined, pubDate: "2/1/2002" })[1]];
  const latin = `<?xml version="1.0" encoding="ISO-8859-1"?>${article(4)[1].slice(1)}`;
  const entries = [
    article(1, { name: "RETIFICAÇÃO</Identifica>", artType: "Retificação</Identifica>" }),
    article(2, { name: "a\x02b&#2;", text: "x\0y\x1b" }),
    article(3, { highlightimage: "QUJD".repeat(100_000) }),
    [article(4)[0], Buffer.from(latin, "latin1")],
    early,
  ];
  expect((await project.persist(entries)).entries).toEqual({ ...NONE, total: 5, new: 5 });
  expect(await project.sql("select tipo_ato, conteudo from ato where id_dou in ('1', '2') order by id")).toEqual([
    { tipo_ato: "Retificação", conteudo: "<p>Texto 1</p>" },
    { tipo_ato: "Resolução", conteudo: "xy" },
  ]);
  expect((await project.persist([["outro.xml", early[1]]])).acts.unchanged).toBe(1);
});

test("unreadable entries are named, an act with a lost part is held back, and the rest goes in", async () => {
  const project = await councilProject();
  const secret = project.save("segredo.txt", "segredo");
  const entity = `<!DOCTYPE xml [<!ENTITY e SYSTEM "file://${secret}">]>${article(5, { name: "&e;" })[1].slice(1)}`;
  let nested = await zip([article(8)]);
  for (let depth = 0; depth < 3; depth++) nested = await zip([["z.zip", nested]]);
  const entries = [
    article(1),
    article(2, { part: 1 }),
    [article(2, { part: 2 })[0], article(2)[1].slice(0, -50)],
    article(3, { pubDate: "31/02/2026" }),
    article(4, { text: "intacto" }),
    [article(5)[0], entity],
    ["vazio.xml", ""],
    ["página.zip", "<html>"],
    ["z.zip", nested],
    ["up/up/fora.xml", article(7)[1]],
  ];
  const stored = (await zip(entries, { compress: false })).toString("latin1");
  const bytes = Buffer.from(stored.replace("intacto", "trocado").replaceAll("up/up/", "../../"), "latin1");
  const { unreadable, entries: counts } = await project.persist(bytes);
  expect(Object.fromEntries(unreadable.map(({ entry, reason }) => [entry, reason]))).toEqual({
    "515_20260225_2-1.xml": "is held back, as another part of article 2 is unreadable",
    "515_20260225_2-2.xml": "is cut short inside its text",
    "515_20260225_3.xml": 'has no valid pubDate ("31/02/2026")',
    "515_20260225_4.xml": "is damaged (wrong size or checksum)",
    "515_20260225_5.xml": "is not well-formed XML (undefined entity)",
    "vazio.xml": expect.stringContaining("not well-formed"),
    "página.zip": "the file is an HTML page, not a ZIP",
    "z.zip/z.zip/z.zip/z.zip": "is a ZIP nested more than 3 deep",
  });
  expect(counts).toEqual({ ...NONE, total: 13, new: 2, skipped: 3, unreadable: 8 });
  expect(await project.sql("select id_dou from ato order by 1")).toEqual([{ id_dou: "1" }, { id_dou: "7" }]);
  expect(readdirSync(project.folder).sort()).toEqual(["2026-02-25-DO1.zip", "data", "segredo.txt"]);
});

test("unpacked sizes are bounded, whatever the ZIP claims", async () => {
  const project = await councilProject();
  const claiming = async (size, count) => {
    const bytes = await zip(Array.from({ length: count }, (_, id) => article(id + 1)));
    const signature = Buffer.from("PK\x01\x02");
    for (let at = bytes.indexOf(signature); at >= 0; at = bytes.indexOf(signature, at + 1)) {
      bytes.writeUInt32LE(size, at + 24);
    }
    return bytes;
  };
  expect((await project.persist(await claiming(10, 1))).unreadable[0].reason).toContain("is damaged");
  expect((await project.persist(await claiming(2 ** 30, 1))).unreadable[0].reason).toContain("limit of 64 MB");
  await expect(project.persist(await claiming(2 ** 30, 5))).rejects.toThrow("more than 4 GB");
});

test("a file that is no whole ZIP is told apart, stays out of bronze and holds up no other", async () => {
  const { connection, bronze, save, folder } = await councilProject();
  const whole = await zip([article(1)]);
  const contents = [whole.subarray(0, -30), "\uFEFF<!DOCTYPE html><html>Login", "", "%PDF-1.4", whole];
  const paths = [join(folder, "nenhum.zip"), ...contents.map((bytes, index) => save(`${index}.zip`, bytes))];
  const { files, failures } = await persist(connection, bronze, paths);
  expect(failures.map(({ error }) => [error.exitCode, error.message.slice(folder.length + 1)])).toEqual([
    [2, "nenhum.zip: no such file"],
    [3, "0.zip: the ZIP is cut short: its end is missing"],
    [3, "1.zip: the file is an HTML page, not a ZIP"],
    [3, "2.zip: the file is empty"],
    [3, "3.zip: the file is not a ZIP"],
  ]);
  expect(files[0].acts.new).toBe(1);
  expect(bronze.files()).toEqual([bronze.path("inlabs/4.zip")]);
});

test("a day's files are Section 1 and its extra editions, anywhere in bronze", async () => {
  const { bronze, save } = await councilProject();
  const day = ["2026-02-25-DO1.zip", "inlabs/2026-02-25-DO1 (1).zip", "inlabs/2026-02-25-DO1E.ZIP"];
  for (const name of [...day, "2026-02-25-DO2.zip", "2026-02-26-DO1.zip"]) save(`data/bronze/${name}`, "");
  expect(chooseFiles(bronze, [], "2026-02-25")).toEqual(day.map((name) => bronze.path(name)));
  expect(chooseFiles(bronze, [])).toHaveLength(5);
  expect(() => chooseFiles(bronze, [], "2026-02-27")).toThrow("there is no 2026-02-27-DO1*.zip");
});

const samples = process.env.PG2DELTA_SAMPLES;

test.skipIf(!samples)("real editions go in, and a second pass adds nothing (needs PG2DELTA_SAMPLES)", async () => {
  const { connection, bronze, sql } = await councilProject();
  const files = chooseFiles(bronze, [join(samples, "dou")]);
  const first = await persist(connection, bronze, files);
  expect([...first.failures, ...first.files.flatMap(({ unreadable }) => unreadable)]).toEqual([]);
  const acts = await sql("select * from ato");
  expect(acts.map(({ ref_legal }) => ref_legal)).toContain("SÚMULA DO PARECER CNE/CES Nº 88/2026");
  expect(acts.find(({ id_dou }) => id_dou === "23635372").conteudo).toMatch(/^<p class="identifica">.*<p>Em que:/s);
  await persist(connection, bronze, files.toReversed());
  expect(await sql("select * from ato")).toEqual(acts);
});

test("bronze is read again in the encoding that was named for it", async () => {
  const { connection, bronze, save, sql } = await councilProject();
  const [name, xml] = article(1, { text: "ação" });
  const path = save("a.zip", await zip([[name, Buffer.from(xml.slice(1), "latin1")]]));
  await persist(connection, bronze, [path], { encoding: "windows-1252" });
  const { files } = await persist(connection, bronze, bronze.files());
  expect(files).toMatchObject([{ acts: { unchanged: 1 }, unreadable: [] }]);
  expect(await sql("select conteudo from ato")).toEqual([{ conteudo: "ação" }]);
});
