import { scalarOf } from "../columnar/types.js";
import { USUAL_DECIMAL } from "../config/numeric.js";
import type { TableConfig } from "../config/tables.js";
import { listSome } from "../units.js";
import type { Analysis } from "./analysis.js";

/** A warning, if numbers become text and the user has not chosen that: readers sum and sort them wrongly, in silence. */
export function numbersAsText({ numeric }: TableConfig, { columns }: Analysis): string[] {
  const names = columns
    .filter(({ unsized, type }) => unsized && scalarOf(type).kind === "string")
    .map(({ name }) => name);
  if (numeric !== undefined || names.length === 0) return [];
  return [
    `${listSome(names, 20)} will be text in the lake, since Delta has no type for money or for a numeric with no precision; ` +
      `set \`numeric: ${USUAL_DECIMAL}\` to have numbers, or \`numeric: string\` to keep text`,
  ];
}
