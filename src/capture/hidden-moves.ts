/**
 * While a table has no replica identity, an UPDATE of its key logs no old key, and the old row would stay in the lake.
 * test_decoding does not say which identity a change was made under, and in the catalog an identity that went and came
 * back looks like a GRANT. But the key is unique, so the first such UPDATE names a key that did not exist just before
 * it: one that an earlier change removed, or that the lake lacks. If every UPDATE's key existed, none was hidden.
 */

import { pick } from "../columnar/batch.js";
import type { Relation } from "../postgres/catalog/relations.js";
import type { Operation } from "../postgres/decoding/peek.js";
import type { Analysis } from "../query/analysis.js";
import type { TextRow } from "../query/key-sql.js";

/**
 * The key of a `table:` entry, if `relation` is its own table and has that key as its replica identity. A row in the
 * lake then was in `relation`; of a table that the entry only looks up, the lake's keys say nothing.
 */
export function identityKey(analysis: Analysis, relation: Relation): string[] | undefined {
  const { origin, columns, key, relations, rules } = analysis;
  if (!rules.some((rule) => rule.own && rule.relations.includes(relation.oid))) return undefined;
  const names = pick(columns, key).map(({ name }) => name);
  const { identity, identityKind } = relation;
  const isIdentity = names.length === identity.length && names.every((name) => identity.includes(name));
  const isPlain = names.every((name) => origin?.columns.includes(name)) && relations.every(({ kind }) => kind !== "v");
  return isIdentity && isPlain && identityKind !== "f" && names.length > 0 ? names : undefined;
}

/** Follows which keys exist, change by change. */
export class KeyPresence {
  readonly #exists = new Map<string, boolean>();
  /** The keys that must be in the lake for the changes to be whole. */
  readonly assumed: TextRow[] = [];

  /** `keys` are the row's before and after. Returns false if the change cannot be what it seems. */
  note(operation: Operation, keys: TextRow[], unproven: boolean): boolean {
    const ids = keys.map((key) => JSON.stringify(key));
    if (unproven && this.#exists.get(ids[0]) === false) return false;
    if (unproven && !this.#exists.has(ids[0])) this.assumed.push(keys[0]);
    if (operation !== "insert") this.#exists.set(ids[0], false);
    if (operation !== "delete") this.#exists.set(ids[ids.length - 1], true);
    return true;
  }
}
