// The worksheet: an xlsx of acts that the researcher classifies in her spreadsheet program, and record.ts reads back.
import type { Connection } from "pg2delta/kit";
import { type ActFilter, listActs, readableText } from "../acts/list.js";
import { TYPOLOGIES } from "../model.js";
import { CELL_CHARACTERS, type Table, writeWorkbook } from "../sheet/write.js";
import { clip } from "../text.js";

const BATCH_ACTS = 200;

/** `batch` names this worksheet in each of its rows, so that sorting it or saving it as CSV keeps the name. */
export async function writeWorksheet(
  connection: Connection,
  filter: ActFilter,
  batch: string,
): Promise<{ total: number; acts: number; bytes: Uint8Array }> {
  const { total, acts } = await listActs(connection, filter);
  const rows: Table["rows"] = [];
  for (let start = 0; start < acts.length; start += BATCH_ACTS) {
    const ids = acts.slice(start, start + BATCH_ACTS).map(({ id }) => id);
    for (const act of (await listActs(connection, { ids })).acts) {
      const text = readableText(act);
      const remarks = [
        act.typology && `Já classificado como ${act.typology}, por ${act.reviewer}.`,
        act.acts_in_article > 1 && `A matéria contém ${act.acts_in_article} atos.`,
        act.version > 1 && `Versão ${act.version} da matéria.`,
        text.length > CELL_CHARACTERS && `Texto cortado; leia-o inteiro com: conselhos acts ${act.id}`,
        act.synthetic && "Ato sintético, da demonstração.",
      ];
      const { id, council, date, reference, summary, url } = act;
      const remark = remarks.filter(Boolean).join(" ");
      rows.push([id, council, date, reference, clip(summary, 2000), null, null, text, url, remark, batch]);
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
  ]);
  return { total, acts: rows.length, bytes };
}
