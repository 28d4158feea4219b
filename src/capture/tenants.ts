/** A union's side of the routing. Whatever would make another table reconcile only names a tenant to compare. */

import type { Analysis } from "../query/analysis.js";
import type { Rule } from "../query/follow.js";
import { tenantRule } from "../query/union.js";
import { staleTenants } from "../query/union-changes.js";
import type { PendingChanges } from "./pending.js";

export class TenantInbox {
  readonly schema: string;
  readonly #changes: PendingChanges;
  readonly #rule: Rule;
  /** How many more keys it may have. */
  #room: number;

  constructor(schema: string, changes: PendingChanges, rule: Rule, limit: number) {
    this.schema = schema;
    this.#changes = changes;
    this.#rule = rule;
    // One tenant's bulk change must not take the whole table past its limit.
    this.#room = limit / 2;
  }

  /** As in `PendingChanges`. */
  add(rule: Rule, values: (string | null)[]): void {
    const before = this.#changes.keys;
    if (this.#room < 0) this.giveUp();
    else this.#changes.add(rule, [this.schema, ...values]);
    this.#room -= this.#changes.keys - before;
  }

  giveUp(): void {
    if (!this.#changes.unknown) this.#changes.add(this.#rule, [this.schema]);
  }
}

/** By the oid of each table that they read. A stale tenant has none, since it is compared in any case. */
export function tenantInboxes(
  before: Analysis | undefined,
  analysis: Analysis,
  { changes, limit }: { changes: PendingChanges; limit: number },
): Map<number, TenantInbox[]> {
  const stale = new Set(staleTenants(before, analysis));
  const inboxes = new Map<number, TenantInbox[]>();
  for (const { schema, relations } of analysis.union?.tenants ?? []) {
    const inbox = new TenantInbox(schema, changes, tenantRule(analysis) as Rule, limit);
    for (const oid of stale.has(schema) ? [] : relations) inboxes.set(oid, [...(inboxes.get(oid) ?? []), inbox]);
  }
  return inboxes;
}
