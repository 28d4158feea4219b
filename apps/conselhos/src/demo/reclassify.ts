import { type Config, Pg2DeltaError, type Row, type Runtime, sync, type TableReport } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { classify } from "../acts/classify.js";
import { TYPOLOGIES, type Typology } from "../model.js";
import { ACTS_TABLE, openActs } from "../report/lake.js";
import { DEMO_PERSON } from "./demo.js";

interface LakeState {
  version: number;
  row: Row;
}

export interface Demonstration {
  act: number;
  typology: Typology;
  before: LakeState;
  after: LakeState;
  /** The sync that carried the change. */
  sync: TableReport | undefined;
}

const SHOWN = [
  "ato_id",
  "ano",
  "orgao_nome",
  "ref_legal",
  "tipologia_sigla",
  "revisor_tipo",
  "confianca",
  "classificado_em",
  "dt_ingest",
];

/** Gives one synthetic act another typology, syncs, and reads its row from the lake before and after. */
export async function demonstrate(
  connection: Connection,
  config: Config,
  runtime: Runtime = {},
): Promise<Demonstration> {
  // A person overruling a program shows the most.
  const [act] = await connection.query<{ id: number; typology: Typology }>(
    `select ato.id, tipologia_sigla as typology
     from ato left join classificacao_vigente on classificacao_vigente.ato_id = ato.id
     where sintetico order by revisor_tipo is distinct from 'PIPELINE', ato.id limit 1`,
  );
  if (!act) {
    throw new Pg2DeltaError("NOT_FOUND", "the database has no synthetic act, and the demo changes no real one", {
      remedy:
        "Only a database that `make cdc` creates gets the demo. For a real act: `conselhos classify`, `make cdc`.",
    });
  }
  // Whatever was pending goes first, so that the second sync is the reclassification alone.
  await sync(config, runtime);
  const before = await lakeState(config, act.id);
  const typology = TYPOLOGIES[(TYPOLOGIES.indexOf(act.typology) + 1) % TYPOLOGIES.length];
  await classify(connection, { acts: [act.id], typology, reviewer: DEMO_PERSON });
  const { tables } = await sync(config, runtime);
  const after = await lakeState(config, act.id);
  return { act: act.id, typology, before, after, sync: tables.find(({ name }) => name === ACTS_TABLE) };
}

async function lakeState(config: Config, id: number): Promise<LakeState> {
  const table = await openActs(config);
  const columns = SHOWN.filter((column) => table.schema.fields.some(({ name }) => name === column));
  for await (const row of table.rows({ columns, where: { ato_id: id } })) return { version: table.version, row };
  throw new Pg2DeltaError("NOT_FOUND", `act ${id} is not in the lake`, {
    remedy: "The demo needs a lake query that keeps the synthetic acts; see sql/lake/atos.sql.",
  });
}
