import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { plan } from "../../../src/commands/plan/plan.js";
import { loadConfig } from "../../../src/config/load.js";
import { createDatabase, tempFolder } from "../../../test/support/fixtures.js";
import { migrate } from "../src/database/migrate.js";
import { clearDemo, loadDemo } from "../src/demo/demo.js";
import { councilDatabase, open, releasedDatabase } from "./support.js";

const LAKE_QUERY = readFileSync("sql/lake/atos.sql", "utf8");

const REAL_ACT = `
  insert into revisor (id, nome, tipo) values (101, 'pessoa', 'HUMANO'), (102, 'programa', 'PIPELINE');
  insert into ato (id, origem, id_dou, orgao_id, data_publicacao)
  select 9001, 'DOU', '1', id, '2014-06-02' from orgao where sigla = 'CNDH';
  insert into classificacao (ato_id, tipologia_sigla, revisor_id) values (9001, 'DEF', 101), (9001, 'IP', 102)`;

test("two migrations at once apply each file once", async () => {
  const { url } = await createDatabase();
  const connections = [await open(url), await open(url)];
  const applied = (await Promise.all(connections.map(migrate))).flat();
  expect(applied).toEqual(["001_curadoria.sql", "002_conselhos_nacionais.sql", "003_revisao.sql", "004_decisoes.sql"]);
  expect(await migrate(connections[0])).toEqual([]);
});

test("a database that has someone else's tables is left as it was", async () => {
  const { url, sql } = await createDatabase();
  await sql("create table ato (x int)");
  await expect(migrate(await open(url))).rejects.toThrow('sql/001_curadoria.sql: relation "ato" already exists');
  expect(await sql("select tablename from pg_tables where schemaname = 'public'")).toEqual([{ tablename: "ato" }]);
});

test("the lake query takes the name of the day, the human's word and the newest version", async () => {
  const { sql } = await councilDatabase();
  await sql(`${REAL_ACT};
    insert into ato (origem, id_dou, versao, orgao_id, data_publicacao)
    select 'DOU', '1', 2, orgao_id, '2014-06-03' from ato`);
  expect(await sql(`select vigente, orgao_nome, tipologia_sigla from (${LAKE_QUERY}) q order by versao`)).toEqual([
    { vigente: false, orgao_nome: "Conselho de Defesa dos Direitos da Pessoa Humana", tipologia_sigla: "DEF" },
    { vigente: true, orgao_nome: "Conselho Nacional dos Direitos Humanos", tipologia_sigla: null },
  ]);
  await expect(sql("insert into orgao_nome (orgao_id, nome) values (1, 'Outro')")).rejects.toThrow("ex_orgao_nome");
  for (const change of [
    "update classificacao set confianca = 1",
    "delete from classificacao",
    "truncate ato cascade",
  ]) {
    await expect(sql(change)).rejects.toThrow("insert-only");
  }
});

test("the demo is 311 synthetic acts, the same each time, and clearing it spares real ones", async () => {
  const { sql, connection } = await councilDatabase();
  const digest = "select md5(string_agg(concat(ementa, data_publicacao, conteudo), '' order by id)) from ato";
  expect([await loadDemo(connection), await loadDemo(connection)]).toEqual([311, 0]);
  const [sheet, gazette] = await sql(`
    select count(*)::int, min(ano), max(ano), min(octet_length(conteudo)) as least, max(octet_length(conteudo)) as most
    from (${LAKE_QUERY}) q where sintetico group by origem order by origem desc`);
  expect(sheet).toMatchObject({ count: 215, min: 2003, max: 2020 });
  expect(gazette.count).toBe(96);
  expect(gazette.least).toBeGreaterThanOrEqual(2048);
  expect(gazette.most).toBeLessThanOrEqual(42 * 1024);

  const first = await sql(digest);
  await clearDemo(connection);
  await loadDemo(connection);
  expect(await sql(digest)).toEqual(first);

  await sql(REAL_ACT);
  expect(await clearDemo(connection)).toBe(311);
  expect(await sql("select ato_id from classificacao")).toEqual([{ ato_id: 9001 }, { ato_id: 9001 }]);
  expect(await sql("select id from orgao where sintetico union select id from revisor where sintetico")).toEqual([]);
});

test("the shipped query is traced, and its lookups and its fetch reach acts and classifications by index", async () => {
  const { url, name, connection } = await councilDatabase();
  await loadDemo(connection, { scale: 8 });
  const shipped = await loadConfig("pg2delta.yaml", { CONSELHOS_DATABASE_URL: url });
  const { tables } = await plan({ ...shipped, lake: tempFolder(), source: { ...shipped.source, slot: name } });
  const traced = { effect: { upkeep: "incremental", reconciles_if: [], warnings: [] } };
  expect(tables).toMatchObject([traced, traced, traced]);
  const fetch = await connection.query(`explain select * from (${LAKE_QUERY}) q where ato_id = any('{7,2000}')`);
  expect(JSON.stringify(fetch)).toContain("Index");
  expect(JSON.stringify(fetch)).not.toMatch(/Seq Scan on (ato|classificacao)\b/);
});

test("a released database migrates in place, and its articles of several acts are flagged", async () => {
  const { url, sql } = await releasedDatabase();
  const title = (number) => `<p class="identifica">RESOLUÇÃO Nº ${number}</p><p>Texto.</p>`;
  await sql(REAL_ACT);
  await sql("update ato set arquivo = 'inlabs/a.zip', conteudo = $1", [title(1) + title(2)]);
  const [act] = await sql("select * from ato");
  const classifications = await sql("select * from classificacao order by id");
  expect(await migrate(await open(url))).toEqual(["003_revisao.sql", "004_decisoes.sql"]);
  expect(await sql("select * from ato")).toEqual([
    { ...act, atos_na_materia: 2, natureza: "ATO", chave: "resolucao 1/2014" },
  ]);
  expect(await sql("select * from classificacao order by id")).toMatchObject(classifications);
  expect(await sql("select arquivo, data_publicacao::text as day from edicao")).toEqual([
    { arquivo: "inlabs/a.zip", day: "2014-06-02" },
  ]);

  const plain = (number) => `<p>PORTARIA Nº ${number}, DE 1º DE MARÇO DE 2005</p>`;
  for (const [html, acts] of [
    [title(1) + title(2) + title(3), 3],
    [plain(1) + plain(2), 2],
    ['<p class="identifica">DECISÕES DE 3 DE MAIO DE 2005</p><p>Nº 7 - Defere.</p><p>Nº 8 - Indefere.</p>', 2],
    [title(1) + title(1), 1],
    [`${title(1)}<p class="identifica">ANEXO À RESOLUÇÃO Nº 1</p><p class="identifica">CAPÍTULO I</p>`, 1],
    [`${title(1)}<p>Resolução nº 2, de 1º de março de 2004.</p><table><tr><td>${plain(9)}</td></tr></table>`, 1],
    [null, 1],
  ]) {
    expect(await sql("update ato set conteudo = $1 returning atos_na_materia as acts", [html]), html).toEqual([
      { acts },
    ]);
  }
});

test("a migration ties corrections to their acts, unescapes titles, and keeps every classification", async () => {
  const { url, sql } = await releasedDatabase(3);
  const TITLE = "RESOLUÇÃO CNE/CES Nº 1.001, DE 1º DE AGOSTO DE 2024";
  const NOTE = '<p>Art. 1º</p><p class="nota">Republicada por ter saído com incorreção.</p>';
  const cases = [
    [
      "RETIFICACAO 2",
      "ReTIFICAÇÕES",
      `<p>No art. 2º da <b>Resolução</b> CNE/CES nº 1.001, de 1º de agosto de 2024, leia-se</p>`,
    ],
    ["ATO", TITLE, "<p>Revoga a Resolução nº 9, republicada no DOU.</p>"],
    ["ATO", TITLE.replace("CES", "CP")],
    ["REPUBLICACAO 2", `${TITLE} (*)`, NOTE],
    ["REPUBLICACAO 2", `${TITLE}(*)`],
    ["REPUBLICACAO 2", TITLE, "<p>Fim. (*) N. da Coejo: Republicada por erro.</p>"],
    ["REPUBLICACAO", "RESOLUÇÃO Nº 7, DE 2023 (*)", NOTE],
    ["ATO", "RESOLUÇÃO Nº 8 (*)", "<p>(*) O anexo está no sítio do conselho.</p>"],
    ["RETIFICACAO", "RETIFICAÇÃO", "<p>Na Resolução nº 1.001, de 02/08/2019, leia-se</p>"],
    ["SUMULA", "SÚMULA DO PARECER CNE/CES Nº 88/2024"],
    ["RETIFICACAO 10", null, "<p>Retificação</p><p>Na Súmula do Parecer CNE/CES 88/2024, leia-se</p>"],
    ["RETIFICACAO 3", "ERRATA", "<p>Na Resolução CNE/CP nº 1.001/CNE/MEC, de 1º/8/2024, leia-se</p>"],
    ["ATO", "P&amp;D, A&ccedil;&#227;o &#x26;amp; R&D &nada; &#0;"],
  ];
  for (const [index, [, title, html]] of cases.entries()) {
    const insert = `insert into ato (origem, id_dou, orgao_id, data_publicacao, ref_legal, conteudo)
      values ('DOU', $1, 1, '2025-01-10', $2, $3)`;
    await sql(insert, [index, title, html]);
  }
  await sql(`insert into revisor (nome, tipo) values ('pessoa', 'HUMANO');
    insert into classificacao (ato_id, tipologia_sigla, revisor_id, nota) select id, 'DEF', 1, 'nota' from ato;
    insert into materia_revisao values ('9', '2025-01-10', 'a.zip', 'Outro', 'P&amp;D', 'cne', '')`);
  const classifications = await sql("select * from classificacao order by id");
  await migrate(await open(url));
  const found = await sql(
    `select concat_ws(' ', natureza, original_id) as is, ref_legal from (${LAKE_QUERY}) q order by ato_id`,
  );
  expect(found.map((row) => row.is)).toEqual(cases.map(([expected]) => expected));
  expect(found.at(-1).ref_legal).toBe("P&D, Ação &amp; R&D &nada; &#0;");
  expect(await sql("select * from classificacao order by id")).toEqual(classifications);
  const awaited = `select orgao_sigla from (${readFileSync("sql/lake/conselhos.sql", "utf8")}) q where a_revisar = 1`;
  expect(await sql(awaited)).toEqual([{ orgao_sigla: "CNE" }, { orgao_sigla: "CNE" }]);
});
