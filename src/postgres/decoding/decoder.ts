import type { Relation } from "../catalog/relations.js";

/** A table whose changes matter, and the only columns whose values are kept. */
export interface Subscription {
  relation: Relation;
  columns: string[];
}

/** The subscribed columns as Postgres prints them; undefined where the WAL does not say. */
export type Tuple = (string | null | undefined)[];

/** What a plugin printed. `old` is there only if the WAL had it, and then holds only the replica identity. */
export type Message =
  | { kind: "insert" | "update" | "delete"; subscription: Subscription; old?: Tuple; new?: Tuple }
  | { kind: "truncate" | "oversized"; subscriptions: Subscription[] }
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
