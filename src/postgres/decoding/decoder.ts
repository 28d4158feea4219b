import type { Relation } from "../catalog/relations.js";

/** A table whose changes matter, and the only columns whose values are kept. */
export interface Subscription {
  relation: Relation & { columns: string[] };
  columns: string[];
  /** Of the columns whose values are appended. After an alteration, a change must have had these types too. */
  types?: Map<string, DecodedType>;
  /** Set if DDL has touched the table since a lake table last read it. Its changes are then checked. */
  altered?: Alteration;
}

/** A type as pgoutput names it, and as test_decoding does. */
export interface DecodedType {
  oid: number;
  printed: string;
}

/** What may have been different for a while, as far as the catalog can tell. */
export interface Alteration {
  schemaName: boolean;
  identity: boolean;
  /** Of the subscribed columns. */
  columnNames: boolean;
}

/** Why a change's keys cannot be read. `renamed` and `identity`: it was made while an `Alteration` was in force. */
export type UnknownCause = "truncate" | "oversized" | "renamed" | "identity";

/** The subscribed columns as Postgres prints them; undefined where the WAL does not say. */
export type Tuple = (string | null | undefined)[];

/**
 * What a plugin printed. `old` is there only if the WAL had it, and then holds only the replica identity. An UPDATE
 * with no `old` left the identity as it was, unless the table then had another one; `unproven` says that it may have.
 */
export type Message =
  | { kind: "insert" | "update" | "delete"; subscription: Subscription; old?: Tuple; new?: Tuple; unproven?: boolean }
  | { kind: UnknownCause; subscriptions: Subscription[] }
  | { kind: "commit" };

/** An output plugin, as read through `pg_logical_slot_peek_binary_changes`. */
export interface Decoder {
  /** The plugin's options, as name, value, name, value. */
  options: string[];
  /** SQL that keeps the rows whose `data` may matter; commits always do. */
  filter: string;
  /** SQL for `data` in UTF-8. */
  data: string;
  /** Undefined for a message of no interest. With `cut`, `data` is only the message's start. */
  decode(data: Buffer, cut: boolean): Message | undefined;
}
