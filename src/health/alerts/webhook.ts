import { httpUrl } from "../../config/values.js";
import { messageOf } from "../../errors.js";
import { formatDuration, SECOND } from "../../units.js";
import type { Notice } from "./notify.js";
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

  const limit = new AbortController();
  const giveUp = (): void => limit.abort(new Error(`no answer in ${formatDuration(TIMEOUT_MS)}`));
  const interrupt = (): void => limit.abort(new Error("interrupted"));
  const timer = setTimeout(giveUp, TIMEOUT_MS);
  signal?.addEventListener("abort", interrupt);
  try {
    // A redirect would turn the POST into a GET, and its success would mean nothing.
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal: limit.signal });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`it answered ${response.status}`);
  } catch (error) {
    throw new Error(`the webhook at ${url.host} failed: ${messageOf((error as Error).cause ?? error)}`);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", interrupt);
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
