/**
 * What a lake remembers of how its tables were chosen. It has a file of its own, written before any table is: the state
 * may be lost or belong to another database at the cost of a reconcile, but forgetting this would let data in.
 */
import type { QualifiedName } from "../postgres/sql.js";
import type { Storage } from "../storage/storage.js";
import { stateFolder } from "./state.js";

export interface Scope {
  format: 1;
  /** As `State.source`: the database that the oids are of. */
  source: string;
  /** A `plain file` says nothing that flags could not. Undefined if the lake is older than this record. */
  chosenBy?: "flags" | "plain file" | "file";
  withheld: Withheld[];
}

/** A source table that discovery must not mirror, under whatever name it has. */
export interface Withheld {
  oid: number;
  /** Its SQL name when last seen, which is all that a restore from a dump keeps. */
  seenAs: string;
  /** The table that it is, was, or took its rows from, by the name that the configuration knew. */
  of: QualifiedName;
  /**
   * `union`: the entry of a union shows a part of it, so only that union may read it.
   * `unknown`: a run with no file found it missing from a lake that a file may have configured.
   */
  cause: "entry" | "exclude" | "union" | "unknown";
  /** Nothing but this record keeps it out, so the record outlasts the table, which a restore may bring back. */
  astray?: true;
}

function scopePath(slot: string): string {
  return `${stateFolder(slot)}/scope.json`;
}

/** Undefined when there is none, or it is damaged. */
export async function readScope(lake: Storage, slot: string): Promise<Scope | undefined> {
  const bytes = await lake.read(scopePath(slot));
  try {
    const scope = JSON.parse(String(bytes));
    return scope.format === 1 && Array.isArray(scope.withheld) ? scope : undefined;
  } catch {
    return undefined;
  }
}

export function writeScope(lake: Storage, slot: string, scope: Scope): Promise<void> {
  return lake.put(scopePath(slot), Buffer.from(`${JSON.stringify(scope)}\n`));
}
