// The demo: synthetic acts of invented councils, and one reclassification followed into the lake.
import { addMonths, type Connection, monthOf } from "pg2delta/kit";
import { curate, insertActs } from "../model.js";
import { DEMO_COUNCILS, type DemoAct, generateActs } from "./generate.js";

export const DEMO_PERSON = "Revisão sintética (demo)";
const DEMO_PROGRAM = "Classificador sintético (demo)";
const BATCH_ACTS = 250;

interface DemoOptions {
  /** How many times 311 acts. */
  scale?: number;
  /** The gazette acts' month, YYYY-MM. By default the last closed one, so that a new lake is not born stale. */
  month?: string;
}

export async function countDemoActs(connection: Connection): Promise<number> {
  return (await connection.one<{ acts: number }>("select count(*)::integer as acts from ato where sintetico")).acts;
}

/** Loads the synthetic acts, unless some are there already, and returns how many it added. */
export function loadDemo(
  connection: Connection,
  { scale = 1, month = addMonths(monthOf(new Date()), -1) }: DemoOptions = {},
): Promise<number> {
  return curate(connection, async () => {
    if ((await countDemoActs(connection)) > 0) return 0;
    await connection.query(
      `insert into revisor (nome, tipo, sintetico) values ($1, 'HUMANO', true), ($2, 'PIPELINE', true)
       on conflict (nome) do nothing`,
      [DEMO_PERSON, DEMO_PROGRAM],
    );
    const councilIds: number[] = [];
    for (const { acronym, name } of DEMO_COUNCILS) {
      const { id } = await connection.one<{ id: number }>(
        `with novo as (insert into orgao (sigla, sintetico) values ($1, true) returning id)
         insert into orgao_nome (orgao_id, nome) select id, $2 from novo returning orgao_id as id`,
        [acronym, name],
      );
      councilIds.push(id);
    }
    const batch: DemoAct[] = [];
    let loaded = 0;
    for (const act of generateActs(councilIds, scale, month)) {
      if (batch.push(act) === BATCH_ACTS) await insertBatch(connection, batch.splice(0));
      loaded++;
    }
    await insertBatch(connection, batch);
    await connection.query("analyze orgao, orgao_nome, ato, revisor, classificacao");
    return loaded;
  });
}

/** Removes the synthetic acts, and the councils and reviewers that only they used. Returns how many acts went. */
export function clearDemo(connection: Connection): Promise<number> {
  return curate(connection, async () => {
    const acts = await countDemoActs(connection);
    await connection.query(`
      delete from classificacao using ato where ato.id = classificacao.ato_id and ato.sintetico;
      delete from ato where sintetico;
      delete from orgao where sintetico and not exists (select from ato where orgao_id = orgao.id);
      delete from revisor where sintetico and not exists (select from classificacao where revisor_id = revisor.id)`);
    return acts;
  });
}

async function insertBatch(connection: Connection, batch: DemoAct[]): Promise<void> {
  const ids = await insertActs(
    connection,
    batch.map(({ act }) => act),
  );
  const classifications = batch.flatMap(({ byProgram, byPerson }, index) => [
    ...(byProgram ? [{ act: ids[index], reviewer: DEMO_PROGRAM, ...byProgram }] : []),
    ...(byPerson ? [{ act: ids[index], reviewer: DEMO_PERSON, typology: byPerson }] : []),
  ]);
  await connection.query(
    `insert into classificacao (ato_id, tipologia_sigla, revisor_id, confianca, classificado_em)
     select given.act, given.typology, revisor.id, given.confidence, ato.data_publicacao
     from json_to_recordset($1) as given (act integer, reviewer text, typology text, confidence numeric)
     inner join revisor on revisor.nome = given.reviewer
     inner join ato on ato.id = given.act
     order by given.act, revisor.id`,
    [JSON.stringify(classifications)],
  );
}
