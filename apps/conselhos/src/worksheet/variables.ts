// The researcher's own variables, of acts and of councils: the table `anotacao`.
import { Pg2DeltaError } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { Directory } from "../councils/directory.js";
import { curate } from "../model.js";
import { headerKey } from "../sheet/columns.js";
import { clip, oneLine } from "../text.js";

export type Subject = "act" | "council";

const ID_COLUMNS = { act: "ato_id", council: "orgao_id" };

/** The columns that the worksheet's sheet of councils has already. */
const RESERVED = ["orgaoid", "conselho", "nome", "lote"];

interface Values {
  of: Subject;
  id: number;
  variables: [name: string, value: string][];
}

/** A worksheet, and when it was written, in milliseconds. */
interface Origin {
  reviewer?: number;
  batch?: string;
  writtenAt: number;
}

/** Those that have a value, in the order in which they came. */
export async function variableNames(connection: Connection, of: Subject): Promise<string[]> {
  const rows = await connection.query<{ variavel: string }>(
    `select variavel from anotacao
     where variavel in (select variavel from anotacao_vigente where ${ID_COLUMNS[of]} is not null)
     group by variavel order by min(id)`,
  );
  return rows.map(({ variavel }) => variavel);
}

export async function variablesInForce(connection: Connection, of: Subject): Promise<Map<number, Map<string, string>>> {
  const rows = await connection.query<{ id: number; pairs: [string, string][] }>(
    `select ${ID_COLUMNS[of]} as id, array_agg(array[variavel, valor]) as pairs
     from anotacao_vigente where ${ID_COLUMNS[of]} is not null group by 1`,
  );
  return new Map(rows.map(({ id, pairs }) => [id, new Map(pairs)]));
}

/**
 * Stores the cells that she changed, and returns their variables. A cell that is as its worksheet showed it, or as
 * last recorded from there, is no change: so an old file undoes nothing. A variable keeps its spelling in `names`.
 */
export async function annotate(
  connection: Connection,
  { of, id, variables }: Values,
  names: string[],
  { reviewer, batch, writtenAt }: Origin,
): Promise<string[]> {
  if (variables.length === 0) return [];
  const history = await connection.query<{ name: string; value: string; seen: boolean }>(
    `select variavel as name, coalesce(valor, '') as value, lote = $2 or anotado_em <= $3 as seen
     from anotacao where ${ID_COLUMNS[of]} = $1 order by id`,
    [id, batch || null, new Date(writtenAt).toISOString()],
  );
  const changed: string[] = [];
  for (const [header, value] of variables) {
    const given = clip(oneLine(header.normalize("NFC")), 200);
    const name = names.find((known) => headerKey(known) === headerKey(given)) ?? given;
    const earlier = history.filter((row) => row.name === name);
    if ([earlier.at(-1), earlier.findLast(({ seen }) => seen)].some((row) => (row?.value ?? "") === value)) continue;
    // The worksheet's time is this machine's, so the row's must be too.
    await connection.query(
      `insert into anotacao (${ID_COLUMNS[of]}, variavel, valor, revisor_id, lote, anotado_em)
       values ($1, $2, nullif($3, ''), $4, nullif($5, ''), $6)`,
      [id, name, value, reviewer, batch, new Date().toISOString()],
    );
    if (!names.includes(name)) names.push(name);
    changed.push(name);
  }
  return changed;
}

/** Each pair is `name=value`. Returns all of the council's attributes. */
export function setAttributes(
  connection: Connection,
  council: string,
  pairs: string[],
): Promise<Record<string, string>> {
  const variables = pairs.map((pair): [string, string] => {
    const [, name = "", value = ""] = /^(.*?)=(.*)$/s.exec(pair) ?? [];
    if (headerKey(name) && !RESERVED.includes(headerKey(name))) return [name, value.normalize("NFC").trim()];
    throw new Pg2DeltaError("USAGE", `"${pair}" does not name an attribute of your own`, {
      remedy: 'Write it as ministério="Meio Ambiente". The names orgao_id, conselho, nome and lote are taken.',
    });
  });
  return curate(connection, async () => {
    const { id } = (await Directory.load(connection, { synthetic: true })).choose(council);
    const names = await variableNames(connection, "council");
    await annotate(connection, { of: "council", id, variables }, names, { writtenAt: Date.now() });
    return Object.fromEntries((await variablesInForce(connection, "council")).get(id) ?? []);
  });
}
