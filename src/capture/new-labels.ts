/**
 * The slot prints an enum's value by the label that it had then. A renamed label that the last sync knew is a
 * redefinition, and a label that is gone cannot be cast. But of two new labels, one may have had the other's name.
 */
import type { Connection } from "../postgres/connection.js";
import type { Tuple } from "../postgres/decoding/decoder.js";
import type { Analysis } from "../query/analysis.js";
import type { Reason } from "../query/reason.js";

export const UNSURE_LABEL: Reason = {
  reason: "an enum has several new labels, and a row may have changed while one of them had the name of another",
};

/** Whether a decoded tuple may hold such a label, by itself or in an array, range or row. Undefined if there is none. */
export async function unsureLabelTest(
  connection: Connection,
  tables: { cursor?: { analysis: Analysis }; analysis: Analysis }[],
): Promise<((tuple: Tuple) => boolean) | undefined> {
  const oids = tables.flatMap(({ cursor, analysis }) =>
    cursor && cursor.analysis !== analysis ? unsureLabels(cursor.analysis, analysis) : [],
  );
  if (oids.length === 0) return undefined;
  const rows = await connection.query<{ label: string }>("select enumlabel as label from pg_enum where oid = any($1)", [
    oids,
  ]);
  const unescaped = (text: string): string => text.replace(/["\\]/g, "");
  const labels = rows.map(({ label }) => unescaped(label));
  return (tuple) =>
    tuple.some((value) => typeof value === "string" && labels.some((label) => unescaped(value).includes(label)));
}

/** By oid. A type's parts are its own `xmin` and schema, and then each label's oid and `xmin`. */
function unsureLabels(before: Analysis, after: Analysis): string[] {
  return Object.entries(after.objects.meaning?.parts ?? {}).flatMap(([key, parts = []]) => {
    if (!key.startsWith("type ")) return [];
    const known = new Set(before.objects.meaning?.parts[key]);
    const [[created], ...added] = parts
      .filter((part, place) => place === 0 || !known.has(part))
      .map((part) => part.split(" "));
    // Those that came with their type have not been renamed since.
    const unsure = added.filter(([, xmin]) => xmin !== created);
    return unsure.length > 1 ? unsure.map(([oid]) => oid) : [];
  });
}
