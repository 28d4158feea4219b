import { literal } from "../sql.js";
import type { Decoder, Message, Subscription, Tuple } from "./decoder.js";
import { Tokeniser } from "./tokeniser.js";

export function testDecoding(subscriptions: Subscription[], encoding: string): Decoder {
  const byName = new Map(subscriptions.map((it) => [`${it.relation.schema}\0${it.relation.name}`, it]));
  const heads = subscriptions.map(({ relation }) => {
    const head = `format('table %I.%I: ', ${literal(relation.schema)}, ${literal(relation.name)})`;
    return `convert_to(${head}, ${literal(encoding)})`;
  });
  const upToColon = (bytes: string): string => `substring(${bytes} for position(': ' in ${bytes}))`;
  return {
    options: ["include-xids", "0"],
    // The plugin decodes every table of the database; others' rows stay on the server. TRUNCATE may name several.
    filter: `data = 'COMMIT' or (data like 'table %' and (
      ${upToColon("data")} = any(array(select ${upToColon("head")} from unnest(array[${heads.join(", ")}]::bytea[]) as head))
      or substring(data from length(data) - 40) like '%: TRUNCATE: %'))`,
    data: ["UTF8", "SQL_ASCII"].includes(encoding) ? "data" : `convert(data, ${literal(encoding)}, 'UTF8')`,
    decode: (data, cut) => decode(new Tokeniser(data), cut, byName),
  };
}

function decode(tokens: Tokeniser, cut: boolean, byName: Map<string, Subscription>): Message | undefined {
  if (tokens.accept("COMMIT")) return { kind: "commit" };
  if (!tokens.accept("table ")) return undefined;
  const subscriptions: Subscription[] = [];
  do {
    const schema = tokens.identifier();
    tokens.expect(".");
    const subscription = byName.get(`${schema}\0${tokens.identifier()}`);
    if (subscription) subscriptions.push(subscription);
  } while (tokens.accept(", "));
  if (subscriptions.length === 0) return undefined;
  if (tokens.accept(": TRUNCATE:")) return { kind: "truncate", subscriptions };
  if (cut) return { kind: "oversized", subscriptions };

  const [subscription] = subscriptions;
  const tuple = (missing: null | undefined, last: boolean): Tuple | undefined =>
    tokens.accept(" (no-tuple-data)") ? undefined : readTuple(tokens, subscription.columns, missing, last);
  if (tokens.accept(": INSERT:")) return { kind: "insert", subscription, new: tuple(undefined, true) };
  // An old tuple leaves its nulls out.
  if (tokens.accept(": DELETE:")) return { kind: "delete", subscription, old: tuple(null, true) };
  tokens.expect(": UPDATE:");
  const old = tokens.accept(" old-key:") ? tuple(null, false) : undefined;
  return { kind: "update", subscription, old, new: tuple(undefined, true) };
}

function readTuple(tokens: Tokeniser, columns: string[], missing: null | undefined, last: boolean): Tuple {
  const tuple: Tuple = columns.map(() => missing);
  // The last tuple of a message need only be read until its keys are found.
  for (let wanted = columns.length; !(last && wanted === 0) && !tokens.done && !tokens.accept(" new-tuple:"); ) {
    tokens.expect(" ");
    const index = columns.indexOf(tokens.identifier());
    tokens.skipType();
    const value = tokens.value(index >= 0);
    if (index < 0) continue;
    tuple[index] = value;
    wanted--;
  }
  return tuple;
}
