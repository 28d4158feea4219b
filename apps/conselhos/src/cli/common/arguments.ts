import { type Command, InvalidArgumentError } from "commander";
import { parseEncoding } from "pg2delta/kit";
import type { IdRange } from "../../acts/list.js";
import type { Act } from "../../model.js";
import { parseDay } from "../../text.js";

/** One that fits a Postgres integer. */
export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text.trim())) throw new InvalidArgumentError("Expected a whole number.");
  return Number(text);
}

export function positive(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError("Expected 1 or more.");
  return wholeNumber(text);
}

export function day(text: string): string {
  const date = parseDay(text);
  if (!date) throw new InvalidArgumentError("Expected a day, as 2026-02-25 or 25/02/2026.");
  return date;
}

/** `312`, `312-320` or `312..320`. */
export function range(text: string): IdRange {
  const [, first, last = first] = /^\s*(\d{1,9})\s*(?:(?:-|–|\.\.)\s*(\d{1,9})\s*)?$/.exec(text) ?? [];
  if (Number(first) <= Number(last)) return [Number(first), Number(last)];
  throw new InvalidArgumentError("Expected a whole number, or a range with the smaller one first.");
}

/** `312` or `312,315-320`. */
export function actIds(text: string): IdRange[] {
  return text.split(",").map(range);
}

export function origin(text: string): Act["origem"] {
  const name = text.trim().toUpperCase();
  if (name === "DOU" || name === "PLANILHA") return name;
  throw new InvalidArgumentError("Expected DOU or PLANILHA.");
}

export function encodingName(text: string): string {
  const name = parseEncoding(text);
  if (!name) throw new InvalidArgumentError("Expected an encoding such as windows-1252 or utf-16le.");
  return name;
}

/** The flags of an `ActFilter`. */
export function actFilterOptions(command: Command): Command {
  return command
    .option("--council <council>", "only this council's, by acronym, name or id")
    .option("--year <year>", "only those published in this year", wholeNumber)
    .option("--origin <origin>", "only those from the DOU, or from a PLANILHA", origin)
    .option("--search <words>", 'only those whose text has all these words, or this "exact phrase"')
    .option("--all", "classified acts too, and republications and errata");
}
