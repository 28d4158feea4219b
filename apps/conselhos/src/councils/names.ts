import { fold, oneLine } from "../text.js";

const TRAILING_ACRONYM = /(?<=\S)(?:\s+[-–—]\s*[^\s()]{2,12}|[-–—]\s+[^\s()]{2,12}|\s*\([^\s()]{2,12}\))\s*$/u;
const COLLEGIATE = /^(conselho|comite|comissao|camara|forum|colegiado)\b/;

/** Words that tell what kind of unit something is, and not which. */
const GENERIC_WORDS = new Set(
  `conselho comite comissao camara forum colegiado colegiada plenario pleno diretoria secretaria gabinete presidencia
  reitoria ministro ministra presidente de da do das dos e deliberativo deliberativa executivo executiva gestor gestora
  gestao diretor diretora diretivo curador curadores consultivo consultiva fiscal superior administracao administrativo
  administrativa tecnico tecnica cientifico cientifica governanca digital etica auditoria riscos controles integridade
  estrategico estrategica permanente especial interno interna geral central coordenador coordenacao orientacao
  acompanhamento avaliacao monitoramento supervisao investimento investimentos recursos recursal licitacao ensino
  pesquisa extensao universitario academico editorial usuarios participacao social`.split(/\s+/),
);

/** The levels of an artCategory, such as `Ministério da Fazenda/Conselho Monetário Nacional`. */
export function levelsOf(path: string): string[] {
  return path
    .split("/")
    .map(oneLine)
    .filter((level) => /[\p{L}\p{N}]/u.test(level));
}

export function lastLevel(path: string): string {
  return levelsOf(path).at(-1) ?? "";
}

/** A name without case, accents, punctuation, repeated spaces or a trailing acronym. A path keeps its slashes. */
export function nameKey(name: string): string {
  return levelsOf(name)
    .map((level) => fold(level.replace(TRAILING_ACRONYM, "")))
    .join("/");
}

export function soundsCollegiate(name: string): boolean {
  return COLLEGIATE.test(fold(name.slice(0, 20)));
}

/** Whether any body could have a unit with this key, as with "conselho deliberativo". */
export function isGeneric(key: string): boolean {
  return key.split(" ").every((word) => GENERIC_WORDS.has(word));
}

/** The level at `index` behind its parent, and behind further levels while the parent is itself generic. */
export function withParent(levels: string[], index: number): string {
  let start = Math.max(0, index - 1);
  while (start > Math.max(0, index - 3) && isGeneric(nameKey(levels[start]))) start--;
  return levels.slice(start, index + 1).join("/");
}
