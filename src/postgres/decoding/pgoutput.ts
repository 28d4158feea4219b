import { PgoutputParser } from "pg-logical-replication/dist/output-plugins/pgoutput/pgoutput-parser.js";
import { identifier } from "../sql.js";
import type { Decoder, Message, Subscription, Tuple, UnknownCause } from "./decoder.js";

type ReadTuple = (reader: { decodeText(bytes: Buffer): unknown }, ...rest: unknown[]) => unknown;

export function pgoutput(subscriptions: Subscription[], publication: string): Decoder {
  const byOid = new Map(subscriptions.map((subscription) => [subscription.relation.oid, subscription]));
  const parser = rawParser();
  /** By oid: how the table differed from what it is now, when the changes being decoded were made. */
  const differed = new Map<number, UnknownCause | undefined>();

  const decode = (data: Buffer, cut: boolean): Message | undefined => {
    if (cut) {
      const subscription = byOid.get(data.readUInt32BE(1));
      return subscription && { kind: "oversized", subscriptions: [subscription] };
    }
    if (data[0] === "C".charCodeAt(0)) return { kind: "commit" };
    const message = parser.parse(data);
    switch (message.tag) {
      case "relation": {
        for (const column of message.columns) column.parser = (bytes) => bytes;
        const subscription = byOid.get(message.relationOid >>> 0);
        if (subscription?.altered) differed.set(subscription.relation.oid, difference(subscription, message.columns));
        return undefined;
      }
      case "truncate":
        return {
          kind: "truncate",
          subscriptions: message.relations.flatMap((it) => byOid.get(it.relationOid >>> 0) ?? []),
        };
      case "insert":
      case "update":
      case "delete": {
        const subscription = byOid.get(message.relation.relationOid >>> 0);
        if (!subscription) return undefined;
        const cause = differed.get(subscription.relation.oid);
        if (cause) return { kind: cause, subscriptions: [subscription] };
        const tuple = (values?: Record<string, Buffer | null | undefined> | null): Tuple | undefined =>
          values ? subscription.columns.map((name) => values[name]?.toString() ?? (values[name] as null)) : undefined;
        return {
          kind: message.tag,
          subscription,
          old: message.tag === "insert" ? undefined : tuple(message.old ?? message.key),
          new: message.tag === "delete" ? undefined : tuple(message.new),
        };
      }
      default:
        return undefined;
    }
  };
  return {
    options: ["proto_version", "1", "publication_names", identifier(publication)],
    filter: "get_byte(data, 0) <> ascii('B')",
    data: "data",
    decode,
  };
}

/** The plugin describes a table before its changes, as it then was. The lowest flag marks the replica identity. */
function difference(
  { relation, altered, types }: Subscription,
  sent: { name: string; flags: number; typeOid: number }[],
): UnknownCause | undefined {
  const publishable = relation.columns.filter((name) => !Object.hasOwn(relation.generated, name));
  const differs = ({ name, typeOid }: (typeof sent)[number], at: number): boolean =>
    name !== publishable[at] || (types?.has(name) === true && types.get(name)?.oid !== typeOid >>> 0);
  if (altered?.columnNames && sent.some(differs)) return "renamed";
  const isAsNow = sent.every(({ name, flags }) => Boolean(flags & 1) || !relation.identity.includes(name));
  return isAsNow ? undefined : "identity";
}

/** Leaves values as bytes: the library would make a string of every payload, and drop a key's leading BOM. */
function rawParser(): PgoutputParser {
  const parser = new PgoutputParser();
  const internals = parser as unknown as { readTuple: ReadTuple };
  const readTuple = internals.readTuple.bind(parser);
  internals.readTuple = (reader, ...rest) => {
    reader.decodeText = (bytes) => bytes;
    return readTuple(reader, ...rest);
  };
  return parser;
}
