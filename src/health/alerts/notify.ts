/** Remembers which alerts hold, and notifies the webhook when that changes. */
import type { Config } from "../../config/schema.js";
import { messageOf } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Journal } from "../journal.js";
import type { Alert, HeldAlert, Notice } from "../report.js";

interface Entry extends HeldAlert {
  /** When the webhook last accepted it. */
  sent?: string;
  /** It has ended, and the webhook has yet to accept that news. */
  ended?: boolean;
}

/** What one health check found. */
export interface Findings {
  alerts: Alert[];
  /** Whether this check could not judge an earlier alert, which then stays as it was. */
  unjudged(alert: Alert): boolean;
}

/** Returns the alerts found, each with the time it began. A notice that is not accepted is sent again the next time. */
export async function notify(
  config: Config,
  journal: Journal,
  found: Findings,
  runtime: Runtime,
): Promise<HeldAlert[]> {
  const now = new Date();
  const before = await journal.read<Entry>("alerts");
  const holding = found.alerts.map((alert): Entry => {
    const known = before.find((entry) => sameAlert(entry, alert));
    return { ...alert, since: known?.since ?? now.toISOString(), sent: known?.sent };
  });
  const absent = before.filter((entry) => !holding.some((alert) => sameAlert(entry, alert)));
  // A stale table that has become unreadable has not recovered.
  const isHidden = ({ kind, subject }: Entry): boolean =>
    holding.some((alert) => alert.subject === subject && alert.kind.replace("unreadable", "stale") === kind);
  const isOpen = (entry: Entry): boolean => !entry.ended && (found.unjudged(entry) || isHidden(entry));
  const { webhook, remind_every } = config.alerts;
  // An alert that ended before it could be sent is still reported: it may be the only sign of a failed run.
  let ended = webhook ? absent.filter((entry) => !isOpen(entry)).map((entry) => ({ ...entry, ended: true })) : [];
  const due = holding.filter(({ sent }) => !sent || now.getTime() - Date.parse(sent) >= remind_every.ms);

  if (webhook && due.length + ended.length > 0) {
    const notices = [
      ...due.map((entry): Notice => ({ ...held(entry), state: entry.sent ? "reminder" : "firing" })),
      ...ended.map((entry): Notice => ({ ...held(entry), state: "resolved" })),
    ];
    try {
      await (await import("./webhook.js")).post(webhook, config.source.slot, notices, runtime.signal);
      for (const entry of due) entry.sent = now.toISOString();
      ended = [];
    } catch (error) {
      runtime.logger?.warn(`the alert was not delivered, and will be sent again: ${messageOf(error)}`);
    }
  }
  const after = [...holding, ...absent.filter(isOpen), ...ended];
  if (outline(after) !== outline(before)) await journal.write("alerts", after);
  return holding.map(held);
}

/** The alerts of one kind that an earlier check found, and that have not ended. */
export async function recordedAlerts(journal: Journal, kind: Alert["kind"]): Promise<Alert[]> {
  return (await journal.read<Entry>("alerts")).filter((entry) => entry.kind === kind && !entry.ended).map(held);
}

export function sameAlert(a: Alert, b: Alert): boolean {
  return a.kind === b.kind && a.subject === b.subject;
}

function held({ kind, subject, message, remedy, since }: Entry): HeldAlert {
  return { kind, subject, message, remedy, since };
}

/** Leaves out the messages, whose figures change at every check. */
function outline(entries: Entry[]): string {
  return String(entries.map(({ kind, subject, sent, ended }) => JSON.stringify([kind, subject, sent, ended])).sort());
}
