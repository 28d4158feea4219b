import { literal } from "../sql.js";
import type { Decoder, Message, Subscription, Tuple } from "./decoder.js";
import { Tokeniser } from "./tokeniser.js";

const MOST_OPENINGS = 16;

/**
 * A change up to its first value, when that is the only one wanted. The tokeniser never looks ahead, so any message
 * that starts so is the same kind of change, and reading those bytes again would be most of a large peek's work.
 */
interface Opening extends Pick<Change, "kind" | "subscription"> {
  bytes: Uint8Array;
}

export function testDecoding(subscriptions: Subscription[], encoding: string): Decoder {
  const byName = new Map(subscriptions.map((it) => [`${it.relation.schema}\0${it.relation.name}`, it]));
  const heads = subscriptions.map(({ relation }) => {
    const head = `format('table %I.%I: ', ${literal(relation.schema)}, ${literal(relation.name)})`;
    return `convert_to(${head}, ${literal(encoding)})`;
  });
  const moved = subscriptions.filter(({ altered }) => altered?.schemaName);
  const inAnySchema = [...new Set(moved.map(({ relation }) => relation.name))].map(
    (name) =>
      `or position(convert_to(format('.%I: ', ${literal(name)}), ${literal(encoding)}) in substring(data for 300)) > 0`,
  );
  const openings: Opening[] = [];
  const upToColon = (bytes: string): string => `substring(${bytes} for position(': ' in ${bytes}))`;
  return {
    options: ["include-xids", "0"],
    // The plugin decodes every table of the database; others' rows stay on the server. TRUNCATE may name several.
    filter: `data = 'COMMIT' or (data like 'table %' and (
      ${upToColon("data")} = any(array(select ${upToColon("head")} from unnest(array[${heads.join(", ")}]::bytea[]) as head))
      ${inAnySchema.join(" ")}
      or substring(data from length(data) - 40) like '%: TRUNCATE: %'))`,
    data: ["UTF8", "SQL_ASCII"].includes(encoding) ? "data" : `convert(data, ${literal(encoding)}, 'UTF8')`,
    decode(data, cut): Message | undefined {
      const tokens = new Tokeniser(data);
      for (const { bytes, kind, subscription } of cut ? [] : openings) {
        if (!tokens.acceptBytes(bytes)) continue;
        const tuple = [tokens.value(true)];
        return kind === "delete" ? { kind, subscription, old: tuple } : { kind, subscription, new: tuple };
      }
      const message = decode(tokens, cut, byName, moved);
      if (message && openings.length < MOST_OPENINGS) openings.push(...openingOf(message, data, tokens.firstValueAt));
      return message;
    },
  };
}

function openingOf(message: Message, data: Buffer, firstValueAt: number | undefined): Opening[] {
  if (firstValueAt === undefined || !("subscription" in message)) return [];
  const { kind, subscription, old } = message;
  if (subscription.columns.length > 1 || subscription.altered || (kind === "update" && old)) return [];
  return [{ kind, subscription, bytes: new Uint8Array(data.subarray(0, firstValueAt)) }];
}

/** The plugin prints the names of the time. `moved` are the tables whose schema may have had another one. */
function decode(
  tokens: Tokeniser,
  cut: boolean,
  byName: Map<string, Subscription>,
  moved: Subscription[],
): Message | undefined {
  if (tokens.accept("COMMIT")) return { kind: "commit" };
  if (!tokens.accept("table ")) return undefined;
  const subscriptions: Subscription[] = [];
  do {
    const schema = tokens.identifier();
    tokens.expect(".");
    const name = tokens.identifier();
    const subscription = byName.get(`${schema}\0${name}`);
    if (moved.length > 0 && (!subscription || subscription.altered?.schemaName)) {
      const namesakes = moved.filter((it) => it !== subscription && it.relation.name === name);
      if (namesakes.length > 0) return { kind: "renamed", subscriptions: namesakes.concat(subscription ?? []) };
    }
    if (subscription) subscriptions.push(subscription);
  } while (tokens.accept(", "));
  if (subscriptions.length === 0) return undefined;
  if (tokens.accept(": TRUNCATE:")) return { kind: "truncate", subscriptions };
  if (cut) return { kind: "oversized", subscriptions };

  const [subscription] = subscriptions;
  if (!subscription.altered) return readChange(tokens, subscription);
  const names: ColumnNames = {};
  return checked(readChange(tokens, subscription, names), names);
}

type Change = Extract<Message, { subscription: Subscription }>;

/** The columns that each of a change's tuples printed. */
interface ColumnNames {
  old?: string[];
  new?: string[];
}

function readChange(tokens: Tokeniser, subscription: Subscription, names?: ColumnNames): Change {
  const tuple = (side: keyof ColumnNames, last: boolean): Tuple | undefined => {
    if (tokens.accept(" (no-tuple-data)")) return undefined;
    if (names) names[side] = [];
    // An old tuple leaves its nulls out.
    return readTuple(tokens, subscription, side === "old" ? null : undefined, last && !names, names?.[side]);
  };
  if (tokens.accept(": INSERT:")) return { kind: "insert", subscription, new: tuple("new", true) };
  if (tokens.accept(": DELETE:")) return { kind: "delete", subscription, old: tuple("old", true) };
  tokens.expect(": UPDATE:");
  const old = tokens.accept(" old-key:") ? tuple("old", false) : undefined;
  return { kind: "update", subscription, old, new: tuple("new", true) };
}

/** Whether a change to an altered table was printed under the column names and the replica identity that it has now. */
function checked(change: Change, names: ColumnNames): Message {
  const { subscription, kind, old } = change;
  const { relation, columns, altered } = subscription;
  const subscriptions = [subscription];
  const identity = relation.columns.filter((name) => relation.identity.includes(name));
  // A column that is absent may be null, or may have had another name or been outside the identity of the time.
  const lacks = columns.some((name) => identity.includes(name) && !names.old?.includes(name));
  if (altered?.columnNames) {
    // Columns come in the table's order, and new ones at its end.
    const inOrder = (printed: string[] = [], known: string[]): boolean =>
      printed.every((name, at) => name === known[at]);
    if (!inOrder(names.new, relation.columns) || !inOrder(names.old, identity) || (old && lacks))
      return { kind: "renamed", subscriptions };
  }
  if (!altered?.identity || kind === "insert") return change;
  if (old ? lacks : relation.identityKind === "f") return { kind: "identity", subscriptions };
  return { ...change, unproven: !old };
}

/** With `stopEarly`, it reads only until the wanted columns are found. */
function readTuple(
  tokens: Tokeniser,
  { columns, types }: Subscription,
  missing: null | undefined,
  stopEarly: boolean,
  names?: string[],
): Tuple {
  const tuple: Tuple = columns.map(() => missing);
  for (let wanted = columns.length; !(stopEarly && wanted === 0) && !tokens.done && !tokens.accept(" new-tuple:"); ) {
    tokens.expect(" ");
    const name = tokens.identifier();
    const index = columns.indexOf(name);
    const expected = names && types?.get(name)?.printed;
    if (!expected) tokens.skipType();
    // Under another type it counts as another column.
    names?.push(!expected || tokens.type() === expected ? name : "");
    const value = tokens.value(index >= 0);
    if (index < 0) continue;
    tuple[index] = value;
    wanted--;
  }
  return tuple;
}
