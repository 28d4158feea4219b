import { distance } from "fastest-levenshtein";
import { Pg2DeltaError } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { fold, oneLine } from "../text.js";

export interface Reviewer {
  reviewer: string;
  /** For a reviewer's first classification: it is a program, not a person. */
  program?: boolean;
}

interface Known {
  id: number;
  nome: string;
  tipo: "HUMANO" | "PIPELINE";
  sintetico: boolean;
}

/** The reviewer of that name, whatever the case and accents; if there is none, a person with nearly that name. */
export async function findReviewer(connection: Connection, name: string): Promise<{ known?: Known; similar?: Known }> {
  const key = fold(name);
  if (!key) throw new Pg2DeltaError("USAGE", "the reviewer has no name", { remedy: "Pass --reviewer NAME." });
  const all = await connection.query<Known>("select id, nome, tipo, sintetico from revisor order by id");
  const known = all.find(({ nome }) => fold(nome) === key);
  if (known) return { known };
  return {
    similar: all.find(({ nome, tipo, sintetico }) => tipo === "HUMANO" && !sintetico && isClose(fold(nome), key)),
  };
}

/** Finds the reviewer, or registers a new one. Call it within `curate`. */
export async function reviewerId(connection: Connection, { reviewer, program }: Reviewer): Promise<number> {
  const { known } = await findReviewer(connection, reviewer);
  if (program && known?.tipo === "HUMANO") {
    throw new Pg2DeltaError("USAGE", `"${known.nome}" is registered as a person`, {
      remedy: "Leave out --program, or give the program a name of its own.",
    });
  }
  const register = "insert into revisor (nome, tipo) values ($1, $2) returning id";
  const values = [oneLine(reviewer), program ? "PIPELINE" : "HUMANO"];
  return (known ?? (await connection.one<{ id: number }>(register, values))).id;
}

/** A typo apart; or the same name with words left out, in another order, or cut to initials. */
function isClose(a: string, b: string): boolean {
  if (distance(a, b) <= (Math.min(a.length, b.length) > 4 ? 2 : 1)) return true;
  const [fewer, more] = [a.split(" "), b.split(" ")].sort((x, y) => x.length - y.length);
  const agree = (x: string, y: string): boolean => x === y || x === y[0] || y === x[0];
  return fewer.every((word) => more.some((other) => agree(word, other))) && fewer.some((word) => more.includes(word));
}
