import { httpUrl } from "../../config/values.js";
import { messageOf } from "../../errors.js";
import { formatDuration, SECOND } from "../../units.js";
import type { Notice } from "../report.js";
import { describeAlert } from "./rules.js";

const TIMEOUT_MS = 5 * SECOND;

/** Posts one message for all the notices. Such a URL is itself a secret, so no error quotes it. */
export async function post(address: string, slot: string, notices: Notice[], signal?: AbortSignal): Promise<void> {
  const url = httpUrl(address);
  if (!url) throw new Error("alerts.webhook is not an http or https URL");
  const headers: Record<string, string> = { "content-type": "application/json" };
  if (url.username || url.password) {
    headers.authorization = `Basic ${Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64")}`;
    Object.assign(url, { username: "", password: "" });
  }
  const text = asSlackText([`pg2delta, pipeline ${slot}`, ...notices.map(line)].join("\n"));
  const body = JSON.stringify({ text, pipeline: slot, alerts: notices });

  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const limit = AbortSignal.any(signal ? [signal, timeout] : [timeout]);
  try {
    // A redirect would turn the POST into a GET, and its success would mean nothing.
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal: limit });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`it answered ${response.status}`);
  } catch (error) {
    const cause = signal?.aborted ? "interrupted" : messageOf((error as Error).cause ?? error);
    const why = timeout.aborted ? `no answer in ${formatDuration(TIMEOUT_MS)}` : cause;
    throw new Error(`the webhook at ${url.host} failed: ${why}`);
  }
}

function line(notice: Notice): string {
  if (notice.state === "resolved") return `Resolved, no longer true: ${notice.message}`;
  const since = `${notice.since.slice(0, 16).replace("T", " ")} UTC`;
  return `${notice.state === "firing" ? "Alert" : `Reminder, since ${since}`}: ${describeAlert(notice)}`;
}

/** Slack reads `<…>` as a link or a mention, and an error may quote a row's value. */
function asSlackText(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
