import { expect, test } from "vitest";
import { sync } from "../../../src/commands/sync.js";
import { resolveName } from "../src/councils/decide.js";
import { clearDemo, loadDemo } from "../src/demo/demo.js";
import { demonstrate } from "../src/demo/reclassify.js";
import { openActs } from "../src/report/lake.js";
import { buildReport } from "../src/report/report.js";
import { readSources } from "../src/report/sources.js";
import { setAttributes } from "../src/worksheet/variables.js";
import { article, shippedPipeline } from "./support.js";

const COMPARED = [
  "ato_id",
  "ano",
  "vigente",
  "orgao_sigla",
  "orgao_nome",
  "ementa",
  "tipologia_sigla",
  "revisor_tipo",
  "natureza",
  "original_id",
];

test("every ordinary change arrives incrementally, and the lake equals its query", async () => {
  const { config, connection, sql, persist } = await shippedPipeline();
  await loadDemo(connection);
  const carry = async () => {
    const [report, ...others] = (await sync(config)).tables;
    const rows = [];
    for await (const row of (await openActs(config)).rows({ columns: COMPARED })) rows.push(row);
    const expected = await sql(`select ${COMPARED} from (${config.tables[0].query}) q order by ato_id`);
    expect(rows.sort((a, b) => a.ato_id - b.ato_id)).toEqual(expected);
    return { ...report, councils: others.find(({ name }) => name === "conselhos") };
  };
  expect(await carry()).toMatchObject({ strategy: "initial", inserted: 311 });
  // Another test's transaction, in flight as the slot was made, costs reconciles until it has ended.
  await expect.poll(async () => (await carry()).strategy, { timeout: 60_000 }).toBe("incremental");

  const reclassify = `insert into revisor (id, nome, tipo) values (100, 'Revisão', 'HUMANO');
    insert into classificacao (ato_id, tipologia_sigla, revisor_id) values (313, 'IP', 100)`;
  const changes = [
    [() => persist([article(1), article(2, { pubDate: "30/12/2025" })]), { inserted: 2 }],
    [() => persist([article(2, { pubDate: "30/12/2025" }), article(3, { artCategory: "Outro" })]), {}],
    [() => sql(reclassify), { updated: 1 }],
    [() => sql("update revisor set tipo = 'PIPELINE' where id = 100"), { updated: 1 }],
    [() => persist([article(1, { text: "retificado" })]), { inserted: 1, updated: 1 }],
    [() => resolveName(connection, "Conselho da Moeda", "CMN", "2026-01-01"), { updated: 2 }],
    [() => sql("update orgao set sigla = 'CM' where sigla = 'CMN'"), { updated: 3 }],
    [() => sql("delete from orgao_nome where nome = 'Conselho da Moeda'"), { updated: 2 }],
    [() => sql("update ato set ementa = 'Outra', data_publicacao = '2024-01-01' where id_dou = '2'"), { updated: 1 }],
    [() => sql("delete from ato where versao = 2"), { updated: 1, deleted: 1 }],
    [() => persist([article(5, { title: "RETIFICAÇÃO", text: "<p>Na Resolução nº 6/2026</p>" })]), { inserted: 1 }],
    [() => persist([article(6)]), { inserted: 1, updated: 1 }],
    [() => sql("insert into anotacao (ato_id, variavel, valor) values (313, 'eixo', 'a')"), { updated: 1 }],
    [() => setAttributes(connection, "CNS", ["ano=1937"]), { councils: { strategy: "incremental", updated: 1 } }],
    [() => clearDemo(connection), { deleted: 311 }],
  ];
  for (const [change, counts] of changes) {
    await change();
    const expected = { strategy: "incremental", inserted: 0, updated: 0, deleted: 0, ...counts };
    expect(await carry(), String(change)).toMatchObject(expected);
  }
});

test("the demo changes one synthetic act, and the report counts only newest versions", async () => {
  const { config, connection, sql, persist } = await shippedPipeline();
  await persist([article(1), article(2), article(3, { pubDate: "30/12/2025" })]);
  await sql(`insert into revisor (id, nome, tipo) values (100, 'modelo', 'PIPELINE');
    insert into classificacao (ato_id, tipologia_sigla, revisor_id) select id, 'DEF', 100 from ato`);
  await persist([article(1, { text: "retificado" })]);
  await expect(openActs(config)).rejects.toMatchObject({ remedy: "Run `make cdc` first." });
  await expect(demonstrate(connection, config)).rejects.toThrow("no synthetic act");

  await loadDemo(connection);
  const { before, after, typology, sync } = await demonstrate(connection, config);
  expect(before).toMatchObject({ version: 0, row: { revisor_tipo: "PIPELINE" } });
  expect(after).toMatchObject({ version: 1, row: { revisor_tipo: "HUMANO", tipologia_sigla: typology } });
  expect(before.row.tipologia_sigla).not.toBe(typology);
  expect(sync).toMatchObject({ updated: 1 });

  const { report } = buildReport(await readSources(config), { asOf: "2026-03-07" });
  expect(report).toMatchObject({ version: 1, acts: 314, synthetic: 311 });
  expect(report.councils.find(({ acronym }) => acronym === "CMN")).toMatchObject({
    acronym: "CMN",
    last_act: "2026-02-25",
    days_since_last_act: 10,
    years: [
      { year: 2025, acts: 1, unclassified: 0, typologies: { DEF: 1 } },
      { year: 2026, acts: 2, unclassified: 1, typologies: { DEF: 1 } },
    ],
  });
});
