/** The conditions that raise an alert, and their messages. docs/operations.md lists each kind. */
import type { Config } from "../../config/schema.js";
import { describeTransactions, howToEnd, type Transaction } from "../../postgres/activity.js";
import { lossOf } from "../../postgres/slot.js";
import { type Duration, formatBytes, formatDuration, SECOND } from "../../units.js";
import { type FreshnessRule, staleAfter } from "../freshness.js";
import type { Activity, Alert, Run, SlotStatus, TableStatus } from "../report.js";

/** While the WAL that is pending exceeds the limit by itself, nothing but a sync can end the alert. */
export function hasCaughtUp({ alerts }: Config, { pending_bytes, retained_bytes }: SlotStatus): boolean {
  return (pending_bytes ?? 0) < Math.min(alerts.retained_wal, (retained_bytes ?? 0) / 2);
}

/** `caughtUp`: syncs have confirmed most of that WAL, so "run a sync" would be the wrong advice. */
export function retentionAlerts(
  { source, alerts }: Config,
  retained: number | null,
  caughtUp: boolean,
  holders: Transaction[] = [],
): Alert[] {
  if (retained === null || retained <= alerts.retained_wal) return [];
  return [
    {
      kind: "retained_wal",
      subject: source.slot,
      message: `the slot ${source.slot} retains ${formatBytes(retained)} of WAL, above the limit of ${formatBytes(alerts.retained_wal)}`,
      remedy:
        caughtUp && holders.length > 0
          ? `It is held back by ${describeTransactions(holders)}. ${howToEnd(holders)}`
          : caughtUp
            ? "The lake has caught up, and Postgres releases WAL a step behind: sync again in a minute, or now after a " +
              "`checkpoint`. If it stays, end the server's oldest open transaction."
            : "Run `pg2delta sync`, and fix any table that fails. If the lake is no longer wanted, run `pg2delta drop`.",
    },
  ];
}

export function slotAlerts({ name, state, lost_reason }: Pick<SlotStatus, "name" | "state" | "lost_reason">): Alert[] {
  const remedy = "A sync makes a new slot and reconciles every table, so no row is lost.";
  if (state === "missing") {
    return [{ kind: "missing_slot", subject: name, message: `the slot ${name} no longer exists`, remedy }];
  }
  if (state !== "lost") return [];
  const { cause, prevention } = lossOf(lost_reason);
  const message = `the server invalidated the slot ${name}, because ${cause}`;
  return [{ kind: "lost_slot", subject: name, message, remedy: `${remedy} ${prevention}` }];
}

export function runAlerts({ source }: Config, last: Run | undefined): Alert[] {
  if (!last?.error) return [];
  const { message, remedy } = last.error;
  // Each has an alert of its own, or a hold would be no news while another table fails.
  const held = (last.failed_tables ?? []).filter(({ error }) => error.code === "TOO_MANY_DELETES");
  return [
    { kind: "failed_run", subject: source.slot, message: `the last sync failed: ${message}`, remedy },
    ...held.map(
      ({ name, error }): Alert => ({ kind: "held_table", subject: name, message: error.message, remedy: error.remedy }),
    ),
  ];
}

export function publishAlerts(tables: Pick<TableStatus, "name" | "publish_error">[]): Alert[] {
  return tables.flatMap(({ name, publish_error: error }): Alert | [] => {
    if (!error) return [];
    const message = `table ${name} is in step as Delta, but its last version is not published: ${error.message}`;
    return { kind: "unpublished_table", subject: name, message, remedy: error.remedy };
  });
}

/** For the lake's tables, or for the file series under `files`. */
export function activityAlerts(
  of: "table" | "files",
  activities: Activity[],
  settings: { name: string; freshness?: FreshnessRule; sync_every?: Duration }[],
): Alert[] {
  return activities.flatMap((activity): Alert[] => {
    const { name: subject, error, freshness } = activity;
    const label = `${of === "table" ? "table" : "the file series"} ${subject}`;
    if (error) {
      const message = `${label} cannot be checked: ${error.message}`;
      return [{ kind: `unreadable_${of}`, subject, message, remedy: error.remedy }];
    }
    const { freshness: rule, sync_every } = settings.find(({ name }) => name === subject) ?? {};
    if (!rule || freshness !== "stale") return [];
    const verb = of === "table" ? "sync" : "load";
    const remedy =
      sync_every && sync_every.ms > staleAfter(rule)
        ? "Its sync_every is longer than that: shorten it, or lengthen freshness.every."
        : rule.column && activity.last_success
          ? `If \`pg2delta ${verb}\` brings nothing newer, ${of === "table" ? "whatever writes to the source" : "the publisher"} has stopped.`
          : `Run \`pg2delta ${verb}\`, and check whatever should be running it.`;
    return [{ kind: `stale_${of}`, subject, message: `${label} is stale: ${staleness(activity, rule, verb)}`, remedy }];
  });
}

function staleness({ age_seconds, last_success }: Activity, rule: FreshnessRule, verb: string): string {
  if (age_seconds === null) {
    return last_success ? `${rule.column} has no value up to the present` : `no ${verb} has succeeded yet`;
  }
  const what = rule.column ? `its newest ${rule.column}` : `its last successful ${verb}`;
  return `${what} is ${formatDuration(age_seconds * SECOND)} old, and ${formatDuration(staleAfter(rule))} is the limit`;
}

export function describeAlert({ message, remedy }: Pick<Alert, "message" | "remedy">): string {
  return remedy ? `${message}\n  ${remedy.replaceAll("\n", "\n  ")}` : message;
}
