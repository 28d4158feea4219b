import { closest } from "fastest-levenshtein";
import { Pg2DeltaError } from "pg2delta";
import { nameKey } from "../councils/names.js";
import type { LakeCouncil } from "./sources.js";

/** The ids of the councils that the texts mean. Each is an id, an acronym or a name, or several with commas between. */
export function councilIds(
  councils: LakeCouncil[],
  texts: string[],
  onUnknown: (error: Pg2DeltaError) => void,
): number[] {
  const labels = new Map<string, Map<number, string>>();
  for (const { orgao_id: id, orgao_sigla, orgao_nome } of new Map(
    councils.map((each) => [`${each.orgao_id} ${each.orgao_nome}`, each]),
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
      new Pg2DeltaError("NOT_FOUND", `no council is known as "${name.trim()}" in this version of the lake`, {
        remedy: `${nearest ? `The nearest is ${nearest}. ` : ""}\`make cdc\` brings new councils to the lake.`,
      }),
    );
    return [];
  });
  return [...new Set(ids)].sort((a, b) => a - b);
}
