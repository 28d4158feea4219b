import type { Relation } from "../postgres/catalog/relations.js";
import type { Subscription, Tuple, UnknownCause } from "../postgres/decoding/decoder.js";
import type { ChangeSink, Operation } from "../postgres/decoding/peek.js";
import { type Lsn, parseLsn } from "../postgres/lsn.js";
import { MvccSnapshot } from "../postgres/snapshot.js";
import type { Rule } from "../query/follow.js";
import type { TextRow } from "../query/key-sql.js";
import { unseenPartitions } from "../query/migrations.js";
import type { Reason } from "../query/reason.js";
import type { PreparedTable } from "../tables/prepare.js";
import { identityKey, KeyPresence } from "./hidden-moves.js";
import { type InsertTaker, insertTaker } from "./inserts.js";
import { UNSURE_LABEL } from "./new-labels.js";
import { keyLimit, PendingChanges } from "./pending.js";
import { decodedRelations, missingValue, type Plugin, rulesFor, unfollowed, unknownChange } from "./subscriptions.js";
import { type TenantInbox, tenantInboxes } from "./tenants.js";

/** The heap that all tables' keys may take together, before the largest sets spill. */
const KEY_BYTES = 64 * 2 ** 20;

/** A table whose changes are wanted. */
export type Follower = Pick<PreparedTable, "config" | "cursor" | "analysis">;

/** One lake table's side of the routing. */
interface Inbox {
  changes: PendingChanges;
  limit: number;
  /** The table, or its backlog, already holds every commit up to here. */
  lsn: Lsn;
  /** It may hold commits up to here, which is never before `lsn`. */
  aheadTo: Lsn;
  /** If the table appends: it, or its backlog, holds exactly the commits that this sees. */
  fence: MvccSnapshot | undefined;
}

interface Route {
  inbox: Inbox;
  /** Set if the table is a union. */
  tenant?: TenantInbox;
  unfollowed: Reason | undefined;
  takeInsert: InsertTaker | undefined;
  /** The places of the key, if the table's `KeyPresence` must see this source's changes. */
  keyPlaces: number[] | undefined;
  /** Each rule, with the places of its columns in the subscription's tuples. */
  rules: [Rule, number[]][];
}

/** Hands each decoded change to the tables that it may affect. */
export class ChangeRouter implements ChangeSink {
  readonly #inboxes = new Map<string, Inbox>();
  readonly #routes = new Map<Subscription, Route[]>();
  readonly #identityRemedies: Map<number, string>;
  /** Tables that are ahead of the slot, as when another table's failure has held it back. */
  #ahead: Inbox[];
  readonly #snapshot: MvccSnapshot;
  readonly #hasUnsureLabel: ((tuple: Tuple) => boolean) | undefined;
  /** The 64-bit id of the transaction at hand. */
  #xid = 0;

  constructor(
    tables: Follower[],
    subscriptions: Subscription[],
    plugin: Plugin,
    identityRemedies: Map<number, string>,
    snapshot: MvccSnapshot,
    hasUnsureLabel?: (tuple: Tuple) => boolean,
  ) {
    this.#hasUnsureLabel = hasUnsureLabel;
    this.#snapshot = snapshot;
    this.#identityRemedies = identityRemedies;
    const byOid = new Map(subscriptions.map((subscription) => [subscription.relation.oid, subscription]));
    for (const subscription of subscriptions) this.#routes.set(subscription, []);
    for (const { config, cursor, analysis } of tables) {
      const lsn = cursor ? parseLsn(cursor.lsn) : 0n;
      const aheadTo = cursor?.ahead && cursor.ahead !== "unknown" ? parseLsn(cursor.ahead) : lsn;
      const fence = cursor?.fence ? new MvccSnapshot(cursor.fence) : undefined;
      const inbox = { changes: new PendingChanges(), limit: keyLimit({ cursor }), lsn, aheadTo, fence };
      this.#inboxes.set(config.name, inbox);
      // All rows of these partitions are read anyway, and their earlier changes may not have been this table's.
      const added = new Set(unseenPartitions(cursor?.analysis, analysis));
      const relations = decodedRelations(analysis).filter((relation) => !added.has(relation));
      const inDoubt = plugin === "test_decoding" && relations.some(({ oid }) => byOid.get(oid)?.altered?.identity);
      const tenants = analysis.union && tenantInboxes(cursor?.analysis, analysis, inbox);
      for (const relation of relations) {
        const subscription = byOid.get(relation.oid) as Subscription;
        const places = (rule: Rule): number[] => rule.columns.map((column) => subscription.columns.indexOf(column));
        const rules = rulesFor(analysis, relation).map((rule): [Rule, number[]] => [rule, places(rule)]);
        const key = inDoubt ? identityKey(analysis, relation) : undefined;
        const keyPlaces = key?.map((column) => subscription.columns.indexOf(column));
        const takeInsert = insertTaker({ cursor, analysis }, subscription);
        const route = { inbox, keyPlaces, takeInsert, unfollowed: unfollowed(analysis, relation, plugin), rules };
        const routes = tenants ? (tenants.get(relation.oid) ?? []).map((tenant) => ({ ...route, tenant })) : [route];
        this.#routes.get(subscription)?.push(...routes);
      }
    }
    this.#ahead = [...this.#inboxes.values()];
  }

  /** What has been routed to each table, by its name. */
  get changes(): Map<string, PendingChanges> {
    return new Map(Array.from(this.#inboxes, ([name, { changes }]) => [name, changes]));
  }

  enter(xid: number): void {
    this.#xid = this.#snapshot.widen(xid);
  }

  row(subscription: Subscription, operation: Operation, tuples: Tuple[], unproven = false): void {
    const isUnsure = this.#hasUnsureLabel && tuples.some(this.#hasUnsureLabel);
    for (const route of this.#routes.get(subscription) ?? []) {
      const { changes, fence } = route.inbox;
      if (fence?.seesWide(this.#xid)) continue;
      changes.events++;
      if (changes.unknown) continue;
      const { relation } = subscription;
      const reason =
        operation === "insert" && route.takeInsert
          ? route.takeInsert(changes, this.#xid, tuples[0])
          : (route.unfollowed ??
            this.#collect(route, relation, operation, tuples) ??
            (isPlausible(route, operation, tuples, unproven) ? undefined : unknownChange(relation, "identity")));
      if (reason || isUnsure) (route.tenant ?? changes).giveUp(reason ?? UNSURE_LABEL);
    }
  }

  unknown(subscription: Subscription, cause: UnknownCause): void {
    for (const { inbox, tenant } of this.#routes.get(subscription) ?? []) {
      const { changes, fence } = inbox;
      if (fence?.seesWide(this.#xid)) continue;
      changes.events++;
      changes.truncated ||= cause === "truncate" && !changes.unknown;
      (tenant ?? changes).giveUp(unknownChange(subscription.relation, cause));
    }
  }

  commit(end: Lsn): void {
    if (this.#ahead.length === 0) return;
    this.#ahead = this.#ahead.filter(({ aheadTo }) => end <= aheadTo);
    for (const inbox of this.#ahead) {
      inbox.changes.forgetInserts();
      if (end <= inbox.lsn && inbox.changes.events > 0) inbox.changes.clear();
    }
  }

  async drain(): Promise<void> {
    for (const { changes, limit } of this.#inboxes.values()) if (changes.keys > limit) await changes.giveUpPast(limit);
    const all = Array.from(this.#inboxes.values(), ({ changes }) => changes).filter(({ bytes }) => bytes > 0);
    const total = all.reduce((sum, { bytes }) => sum + bytes, 0);
    if (total <= KEY_BYTES) return;
    for (const changes of all) if (changes.bytes >= total / (2 * all.length)) await changes.spill();
  }

  #collect(
    { inbox: { changes }, tenant, rules }: Route,
    relation: Relation,
    operation: Operation,
    tuples: Tuple[],
  ): Reason | undefined {
    for (const [rule, places] of rules) {
      // Most updates leave these values as they were.
      const isUnchanged = tuples.length === 2 && places.every((place) => tuples[0][place] === tuples[1][place]);
      for (let at = isUnchanged ? 1 : 0; at < tuples.length; at++) {
        const tuple = tuples[at];
        const values = places.map((place) => tuple[place]);
        const missing = values.indexOf(undefined);
        if (missing >= 0 && rule.redundant) continue;
        if (missing >= 0)
          return missingValue(relation, rule.columns[missing], operation, this.#identityRemedies.get(relation.oid));
        if ((rule.link ?? rule.digests)?.byTable) values.push(String(relation.oid));
        (tenant ?? changes).add(rule, values as TextRow, operation === "insert");
      }
    }
    return undefined;
  }
}

function isPlausible(
  { inbox: { changes }, keyPlaces }: Route,
  operation: Operation,
  tuples: Tuple[],
  unproven: boolean,
): boolean {
  if (!keyPlaces) return !unproven;
  changes.presence ??= new KeyPresence();
  const keys = tuples.map((tuple) => keyPlaces.map((place) => tuple[place] ?? null));
  return changes.presence.note(operation, keys, unproven);
}
