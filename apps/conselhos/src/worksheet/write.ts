// The worksheet: an xlsx of acts that the researcher classifies in her spreadsheet program, and record.ts reads back.
import type { Connection } from "pg2delta/kit";
import { type ActFilter, type ListedAct, listActs, readableText } from "../acts/list.js";
import { Directory } from "../councils/directory.js";
import { TYPOLOGIES } from "../model.js";
import { headerKey } from "../sheet/columns.js";
import { CELL_CHARACTERS, type Table, type TableColumn, writeWorkbook } from "../sheet/write.js";
import { clip } from "../text.js";
import { variableNames, variablesInForce } from "./variables.js";

const BATCH_ACTS = 200;
const SUGGESTED_ATTRIBUTES = ["ministério", "ano de criação"];

const NATURE_REMARKS = {
  ATO: "",
  SUMULA: "Súmula: resume uma reunião ou pareceres, e conta como um ato.",
  REPUBLICACAO: "Republicação, que não conta como ato novo.",
  RETIFICACAO: "Retificação, que não conta como ato novo.",
};

/** A worksheet's name is the instant at which it was written. */
export function newBatch(): string {
  return `L${new Date().toISOString().replace(/[-:.Z]/g, "")}`;
}

export function batchTime(batch: string): number {
  const time = /^L(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\d)(\d{3})$/;
  return time.test(batch) ? Date.parse(batch.replace(time, "$1-$2-$3:$4:$5.$6Z")) : 0;
}

/** `batch` names this worksheet in each of its rows, so that sorting it or saving it as CSV keeps the name. */
export async function writeWorksheet(
  connection: Connection,
  filter: ActFilter,
  batch: string,
): Promise<{ total: number; acts: number; bytes: Uint8Array }> {
  const { total, acts } = await listActs(connection, filter);
  const rows: Table["rows"] = [];
  const names = await variableNames(connection, "act");
  const values = await variablesInForce(connection, "act");
  const corrections = await connection.query<Pick<ListedAct, "id" | "original">>(
    "select ato_id as id, original_id as original from ato_natureza where original_id is not null order by ato_id",
  );
  for (let start = 0; start < acts.length; start += BATCH_ACTS) {
    const ids = acts.slice(start, start + BATCH_ACTS).map(({ id }) => id);
    for (const act of (await listActs(connection, { ids })).acts) {
      const text = readableText(act);
      const remarks = [
        act.typology && `Já classificado como ${act.typology}, por ${act.reviewer}.`,
        NATURE_REMARKS[act.nature],
        act.original && `Corrige o ato ${act.original}.`,
        ...corrections.map(
          ({ id, original }) => original === act.id && `Corrigido depois; leia: conselhos acts ${id}.`,
        ),
        act.acts_in_article > 1 && `A matéria contém ${act.acts_in_article} atos.`,
        act.version > 1 && `Versão ${act.version} da matéria.`,
        text.length > CELL_CHARACTERS && `Texto cortado; leia-o inteiro com: conselhos acts ${act.id}`,
        act.synthetic && "Ato sintético, da demonstração.",
      ];
      const { id, council, date, reference, summary, url } = act;
      const remark = remarks.filter(Boolean).join(" ");
      const hers = names.map((name) => values.get(id)?.get(name) ?? null);
      rows.push([id, council, date, reference, clip(summary, 2000), null, null, ...hers, text, url, remark, batch]);
    }
  }
  const legend = await connection.query<{ sigla: string; descricao: string }>(
    "select sigla, descricao from tipologia where sigla = any($1) order by array_position($1, sigla)",
    [TYPOLOGIES],
  );
  const hint = clip(legend.map(({ sigla, descricao }) => `${sigla}: ${descricao}`).join("; "), 250);
  const bytes = await writeWorkbook([
    {
      name: "Classificar",
      columns: [
        { header: "ato_id", width: 9, kind: "number" },
        { header: "conselho", width: 12 },
        { header: "data", width: 12, kind: "date" },
        { header: "referência", width: 24 },
        { header: "ementa", width: 40 },
        { header: "tipologia", width: 12, input: true, choices: { values: TYPOLOGIES, hint } },
        { header: "nota", width: 22, input: true },
        ...names.map(inputColumn),
        { header: "texto", width: 90 },
        { header: "link", width: 30, kind: "link" },
        { header: "aviso", width: 28 },
        { header: "lote", width: 20 },
      ],
      rows,
      lines: 12,
    },
    {
      name: "Tipologias",
      columns: [
        { header: "sigla", width: 10 },
        { header: "o ato", width: 45 },
      ],
      rows: legend.map(({ sigla, descricao }) => [sigla, descricao]),
    },
    await councilsSheet(connection, batch),
  ]);
  return { total, acts: rows.length, bytes };
}

async function councilsSheet(connection: Connection, batch: string): Promise<Table> {
  const { councils } = await Directory.load(connection, { synthetic: true });
  const used = await variableNames(connection, "council");
  const values = await variablesInForce(connection, "council");
  const names = [...used, ...SUGGESTED_ATTRIBUTES.filter((name) => !used.map(headerKey).includes(headerKey(name)))];
  return {
    name: "Conselhos",
    columns: [
      { header: "orgao_id", width: 10, kind: "number" },
      { header: "conselho", width: 14 },
      { header: "nome", width: 70 },
      ...names.map(inputColumn),
      { header: "lote", width: 20 },
    ],
    rows: councils.map(({ id, acronym, name }) => [
      id,
      acronym,
      name,
      ...names.map((variable) => values.get(id)?.get(variable) ?? null),
      batch,
    ]),
  };
}

function inputColumn(header: string): TableColumn {
  return { header, width: 22, input: true };
}
