import type { Connection } from "pg2delta/kit";
import { curate, TYPOLOGIES, type Typology } from "../model.js";
import { fold } from "../text.js";
import { type ListedAct, listActs } from "./list.js";
import { type Reviewer, reviewerId } from "./reviewers.js";

interface Classification extends Reviewer {
  acts: number[];
  typology: Typology;
  confidence?: number;
  note?: string;
}

/** Reads `def`, `99` or `GEST - gestão`. */
export function parseTypology(text: string): Typology | undefined {
  const codes = TYPOLOGIES.filter((code) => fold(text).split(" ").includes(code.toLowerCase()));
  return codes.length === 1 && fold(text).startsWith(codes[0].toLowerCase()) ? codes[0] : undefined;
}

/** Records a classification of each act, of all or of none, and returns them as they now stand. */
export function classify(connection: Connection, given: Classification): Promise<ListedAct[]> {
  return curate(connection, async () => {
    await listActs(connection, { ids: given.acts });
    await connection.query(
      `insert into classificacao (ato_id, tipologia_sigla, revisor_id, confianca, nota)
       select unnest($1::integer[]), $2, $3, $4, nullif($5, '')`,
      [
        [...new Set(given.acts)],
        given.typology,
        await reviewerId(connection, given),
        given.confidence,
        given.note?.trim(),
      ],
    );
    const { acts } = await listActs(connection, { ids: given.acts });
    return acts.map((act) => ({ ...act, content: null }));
  });
}
