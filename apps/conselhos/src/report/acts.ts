import { closest } from "fastest-levenshtein";
import { type DeltaTable, Pg2DeltaError } from "pg2delta";
import { nameKey } from "../councils/names.js";
import type { Act } from "../model.js";

/** A row of the lake's table. An older version, or a query of the researcher's own, may lack the optional columns. */
export interface LakeAct {
  ato_id: number;
  vigente: boolean;
  origem: Act["origem"];
  orgao_id: number;
  orgao_sigla: string | null;
  orgao_nome: string | null;
  data_publicacao: string;
  tipologia_sigla: string | null;
  sintetico: boolean;
  revisor_tipo?: string | null;
  ref_legal?: string | null;
  ementa?: string | null;
  url?: string | null;
  atos_na_materia?: number;
}

const REQUIRED = [
  "vigente",
  "orgao_id",
  "orgao_sigla",
  "orgao_nome",
  "data_publicacao",
  "tipologia_sigla",
  "sintetico",
];
const OPTIONAL = ["ato_id", "origem", "revisor_tipo", "ref_legal", "ementa", "url", "atos_na_materia"];

/** The newest version of each act, oldest first, without its text. */
export async function readActs(table: DeltaTable): Promise<LakeAct[]> {
  const columns = [
    ...REQUIRED,
    ...OPTIONAL.filter((column) => table.schema.fields.some(({ name }) => name === column)),
  ];
  const acts: LakeAct[] = [];
  for await (const row of table.rows({ columns })) if (row.vigente) acts.push(row as unknown as LakeAct);
  return acts.sort((a, b) => a.data_publicacao.localeCompare(b.data_publicacao) || a.ato_id - b.ato_id);
}

/** The ids of the councils that the texts mean. Each is an id, an acronym or a name, or several with commas between. */
export function councilIds(acts: LakeAct[], texts: string[], onUnknown: (error: Pg2DeltaError) => void): number[] {
  const labels = new Map<string, Map<number, string>>();
  for (const { orgao_id: id, orgao_sigla, orgao_nome } of new Map(
    acts.map((act) => [`${act.orgao_id} ${act.orgao_nome}`, act]),
  ).values()) {
    for (const key of [String(id), orgao_sigla, orgao_nome].flatMap((label) => (label ? nameKey(label) : []))) {
      labels.set(key, (labels.get(key) ?? new Map()).set(id, `${orgao_nome} (id ${id})`));
    }
  }
  // Some names have commas of their own.
  const names = texts.flatMap((text) => (labels.has(nameKey(text)) ? text : text.split(/[,;]/))).filter(nameKey);
  const ids = names.flatMap((name) => {
    const found = labels.get(nameKey(name));
    if (found?.size === 1) return [...found.keys()];
    if (found) {
      throw new Pg2DeltaError("USAGE", `"${name.trim()}" fits several councils: ${[...found.values()].join("; ")}`, {
        remedy: "Give its id or its full name.",
      });
    }
    const [nearest] = labels.get(closest(nameKey(name), [...labels.keys()]))?.values() ?? [];
    onUnknown(
      new Pg2DeltaError("NOT_FOUND", `no council known as "${name.trim()}" has acts in this version of the lake`, {
        remedy: `${nearest ? `The nearest is ${nearest}. ` : ""}\`make cdc\` brings new acts to the lake.`,
      }),
    );
    return [];
  });
  return [...new Set(ids)].sort((a, b) => a - b);
}
