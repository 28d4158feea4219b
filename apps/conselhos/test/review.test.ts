import { expect, test } from "vitest";
import { classify } from "../src/acts/classify.js";
import { findAuthor, openingOf } from "../src/councils/author.js";
import { createCouncil, dismissNames } from "../src/councils/decide.js";
import { Directory } from "../src/councils/directory.js";
import { listQueue } from "../src/councils/queue.js";
import { removeCouncil } from "../src/councils/remove.js";
import { persist } from "../src/dou/persist.js";
import { dismissArticles, listOffered, readArticles, takeArticles } from "../src/dou/review.js";
import { article, councilDatabase, councilProject } from "./support.js";

const SECRETARIAT = "Ministério da Justiça/Secretaria Nacional de Justiça";
const BY_CONARE = "<p>O COMITÊ NACIONAL PARA OS REFUGIADOS - CONARE, no uso de suas atribuições, resolve:</p>";

async function setUp() {
  const project = await councilProject();
  const { connection, bronze, sql } = project;
  const acts = async (decision) => {
    await persist(
      connection,
      bronze,
      ((await decision)?.revisit ?? []).map((file) => bronze.path(file)),
    );
    const rows = await sql(
      "select concat_ws(' ', id_dou, sigla) as act from ato join orgao o on o.id = orgao_id order by 1",
    );
    return rows.map(({ act }) => act);
  };
  const queue = async () => (await listQueue(connection)).map(({ name }) => name).sort();
  return { ...project, acts, queue };
}

test("a title or a preamble names the author, and a mention does not", async () => {
  const directory = await Directory.load((await councilDatabase()).connection);
  const MINISTER = "O MINISTRO DE ESTADO DA SAÚDE";
  for (const [expected, title, ...paragraphs] of [
    ["CNS", "", "O Plenário do Conselho Nacional de Saúde (CNS), em sua reunião"],
    ["CNS", "", "Dispõe sobre o prazo.", "A PRESIDENTA SUBSTITUTA DO CONSELHO NACIONAL DE SAUDE NO USO DE SUAS"],
    ["CNS", "", "O <b>Conselho</b>&nbsp;Nacional de Sa&uacute;de aprova"],
    ["CNS", "", "Aos dez dias de março, reuniu-se o Conselho Nacional de Saúde, em Brasília"],
    ["CNS", "", "CONSELHO NACIONAL DE SAÚDE", "Processo deferido."],
    ["CONARE", "", "A Coordenadora-Geral do Conare, no uso"],
    ["CONARE", "", "O Secretário Nacional de Justiça, Presidente do Comitê Nacional para os Refugiados, decide"],
    [
      "CNPE",
      "",
      "O MINISTRO DE MINAS E ENERGIA, na qualidade de Presidente do Conselho Nacional de Política Energética,",
    ],
    [
      "CMN",
      "",
      "O Banco Central do Brasil, na forma da lei, torna público que o Conselho Monetário Nacional, em sessão",
    ],
    ["CNE", "", "O Presidente da Câmara de Educação Superior do Conselho Nacional de Educação, no uso"],
    ["CTICC", "", "O Conselho de Transparência, Integridade e Combate à Corrupção resolve"],
    ["GECEX", "", "O COMITÊ-EXECUTIVO DE GESTÃO DA CÂMARA DE COMÉRCIO EXTERIOR, no uso"],
    ["CNIg", "RESOLUÇÃO NORMATIVA CNIG/MJSP Nº 5", "Art. 1º Texto."],
    ["CONAMA", "ATA DA 5ª REUNIÃO DO CONSELHO NACIONAL DO MEIO AMBIENTE", "Texto."],
    ["CNS", "", `${MINISTER}, na função de Secretário-Executivo Adjunto do Conselho Nacional de Saúde, resolve`],
    ["CNS", "", `${MINISTER}, no exercício do cargo de 2º Vice-Presidente do Pleno Ministerial do CNS, resolve`],
    ["CNS", "", "A Primeira Secretária da Mesa Diretora do Conselho Nacional de Saúde resolve"],
    ["", "", `${MINISTER}, como Presidente do Fundo, nos termos da decisão do Conselho Nacional de Saúde, resolve`],
    ["CNE CNE", "PARECER CNE/CES Nº 1", "Texto."],
    ["", "", `${MINISTER}, ouvido o Conselho Nacional de Saúde, resolve`],
    ["", "", `${MINISTER}, ouvido o Presidente do Conselho Nacional de Saúde, resolve`],
    ["", "", `${MINISTER}, considerando que o Conselho Nacional de Saúde aprovou`],
    ["", "", `${MINISTER} resolve:`, "O Conselho Nacional de Saúde terá nova sede."],
    ["", "", "Designa membros do Conselho Nacional de Saúde.", "Art. 1º", "O Conselho Nacional de Saúde terá"],
    ["", "", "O CONSELHO NACIONAL DE SAÚDE SUPLEMENTAR, no uso"],
    ["", "", "O Comitê Executivo de Gestão da Fundação Alfa, no uso"],
    ["", "DESPACHO QUE HOMOLOGA A RESOLUÇÃO CONAMA Nº 1", "Texto."],
    ["", "RESOLUÇÃO CNSP Nº 1", "A SUSEP torna público que o Conselho Nacional de Seguros Privados, em sessão"],
  ]) {
    const author = findAuthor(directory, openingOf(title, paragraphs.map((text) => `<p>${text}</p>`).join("")));
    const councils = author ? directory.fits(author.name) : [];
    expect(councils.map(({ acronym }) => acronym).join(" "), `${title} ${paragraphs}`).toBe(expected);
  }
});

test("a signature names the author, and an article under a shared name is offered to each council", async () => {
  const { connection, persist } = await councilProject();
  const signed = (id, post) =>
    article(id, {
      artCategory: SECRETARIAT,
      text: `<p>${"longo ".repeat(900)}</p><p class="cargo">${post}</p><p>ANEXO</p>`,
    });
  await persist([
    signed(1, "Vice-Presidente do Comitê Nacional para os Refugiados"),
    signed(2, "Ministro de Estado"),
    article(3, { artCategory: "Ministério/CNE" }),
  ]);
  const offered = (await listOffered(connection)).map(({ id, councils }) => `${id} ${councils.map((c) => c.acronym)}`);
  expect(offered).toEqual(["1 CONARE", "3 CNE,CNE"]);
  const warnings = [];
  await createCouncil(connection, "Conselho Novo", { acronym: "cnas" }, { warn: (text) => warnings.push(text) });
  expect(warnings).toEqual([expect.stringContaining("Assistência Social")]);
});

test("an act filed under a secretariat is offered, read, and taken or dismissed for good", async () => {
  const { connection, bronze, persist, acts } = await setUp();
  const entries = [
    article(1, { artCategory: SECRETARIAT, part: 2, title: "", text: "<p>Fim &amp; fecho.</p>" }),
    article(1, { artCategory: SECRETARIAT, part: 1, text: BY_CONARE }),
    article(2, { artCategory: SECRETARIAT, title: "PARECER CNE Nº 2" }),
    article(3, { artCategory: SECRETARIAT }),
  ];
  expect((await persist(entries)).entries).toMatchObject({ new: 0, to_review: 3, unknown_body: 1 });
  await dismissNames(connection, ["Secretaria Nacional de Justiça"]);
  expect(await listOffered(connection)).toMatchObject([{ id: "1", councils: [{ acronym: "CONARE" }] }, { id: "2" }]);
  expect((await readArticles(connection, bronze, ["1"]))[0].text).toMatch(/^O COMITÊ .*resolve:\nFim & fecho\.$/);

  await expect(takeArticles(connection, bronze, ["1", "2"])).rejects.toThrow(/article 2 may be by .*Educação.* or /);
  await expect(takeArticles(connection, bronze, ["3"])).rejects.toThrow("names no council");
  await expect(takeArticles(connection, bronze, ["4"])).rejects.toThrow("no article 4 is waiting");
  expect(await acts(takeArticles(connection, bronze, ["1"]))).toEqual(["1 CONARE"]);
  expect(await acts(takeArticles(connection, bronze, ["3"], { council: "CNS" }))).toEqual(["1 CONARE", "3 CNS"]);
  expect(await dismissArticles(connection, ["2", "3"])).toEqual({ removed: 1 });
  expect((await persist(entries, "mês.zip")).entries).toMatchObject({ unchanged: 2, to_review: 0, unknown_body: 2 });
  expect(await listOffered(connection)).toEqual([]);

  await classify(connection, { acts: [1], typology: "DEF", reviewer: "Revisão" });
  await expect(dismissArticles(connection, ["1"])).rejects.toThrow("has been classified");
  expect((await persist([article(1, { artCategory: SECRETARIAT, text: "novo" })])).acts.new_version).toBe(1);
  expect(await acts(takeArticles(connection, bronze, ["1"], { council: "CNIg" }))).toEqual(["1 CNIg", "1 CNIg"]);
});

test("a generic or shared name waits with its parent, and fits a council only under that parent", async () => {
  const { connection, persist, acts, queue, sql } = await setUp();
  const under = (...categories) => categories.map((artCategory) => article(artCategory[0], { artCategory }));
  await persist(
    under(
      "1/Fundo Alfa/Conselho Deliberativo",
      "2/Beta/Gabinete/Conselho Deliberativo",
      "3/Fundação/Comitê Executivo de Gestão",
      "4/Câmara de Comércio Exterior/Comitê-Executivo de Gestão",
      "5/Outro/Comitê Executivo de Gestão - GECEX",
      "6/Alfa/Comitê de Sustentabilidade",
    ),
  );
  expect(await acts()).toEqual(["4 GECEX", "5 GECEX"]);
  expect(await queue()).toContain("Comitê de Sustentabilidade");
  await persist(under("7/Beta/Comitê de Sustentabilidade"), "b.zip");
  expect(await queue()).toEqual([
    "Alfa/Comitê de Sustentabilidade",
    "Beta/Comitê de Sustentabilidade",
    "Beta/Gabinete/Conselho Deliberativo",
    "Fundação/Comitê Executivo de Gestão",
    "Fundo Alfa/Conselho Deliberativo",
  ]);
  await expect(createCouncil(connection, "Conselho Deliberativo", {})).rejects.toThrow("several bodies");
  const { id } = (await listQueue(connection)).find(({ name }) => name.startsWith("Fundo Alfa"));
  await acts(createCouncil(connection, String(id), { acronym: "A", name: "Conselho Deliberativo" }));
  await acts(createCouncil(connection, "Beta/Comitê de Sustentabilidade", { acronym: "B" }));
  await persist(under("8/Gama/Conselho Deliberativo", "9/FUNDO ALFA/CONSELHO DELIBERATIVO"), "c.zip");
  expect(await acts()).toEqual(["1 A", "4 GECEX", "5 GECEX", "7 B", "9 A"]);

  // Version 0.1.0 filed this one under GECEX.
  await sql("insert into ato (origem, id_dou, orgao_id, data_publicacao) values ('DOU', '3', 15, '2026-02-25')");
  const warnings = [];
  await dismissNames(connection, ["Fundação/Comitê Executivo de Gestão"], {
    warn: (message) => warnings.push(message),
  });
  expect(warnings).toEqual([expect.stringMatching(/conselhos review dismiss 3$/)]);
  expect(await dismissArticles(connection, ["3"])).toEqual({ removed: 1 });
});

test("an article that holds several acts is one act, and is flagged", async () => {
  const { persist } = await councilProject();
  const text = [1, 2, 3].map((number) => `<p class="identifica">RESOLUÇÃO Nº ${number}</p><p>Texto.</p>`).join("");
  const { acts, several_acts } = await persist([article(1, { text }), article(2)]);
  expect([acts.new, several_acts]).toEqual([2, [{ ato_id: 1, reference: "RESOLUÇÃO Nº 1", acts: 3 }]]);
});

test("a council made by mistake is removed or merged, and no classification is lost", async () => {
  const { connection, persist, acts, queue } = await setUp();
  const artCategory = "Ministério/Conselho de Teste";
  await persist([article(1, { artCategory })]);
  const create = () => acts(createCouncil(connection, "Conselho de Teste", { acronym: "CT" }));
  await create();
  expect([await acts(removeCouncil(connection, "CT")), await queue()]).toEqual([[], ["Conselho de Teste"]]);

  await create();
  await classify(connection, { acts: [2], typology: "DEF", reviewer: "Revisão" });
  await expect(removeCouncil(connection, "CT")).rejects.toThrow("has 1 classified act");
  await removeCouncil(connection, "CT", { into: "CNS" });
  await persist([article(2, { artCategory })], "b.zip");
  expect(await acts()).toEqual(["1 CNS", "2 CNS"]);
});
