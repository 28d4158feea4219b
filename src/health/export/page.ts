/** The status as one HTML page, with no script and nothing to fetch. */
import { formatBytes, formatDuration, plural } from "../../units.js";
import type { HeldAlert, Run, SlotStatus, StatusReport, TableStatus } from "../report.js";
import { describeRun, describeSlot, filesGrid, type Grid, otherSlotsGrid, tablesGrid } from "./wording.js";

const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #5a6475; --line: #dfe3ea;
  --good: #16703c; --warn: #8a5a00; --bad: #b92525; --bar: #2f66c4; --idle: #8d99ad }
@media (prefers-color-scheme: dark) { :root { --page: #12161d; --card: #1b212b; --ink: #e6eaf1; --soft: #9aa5b6;
  --line: #2f3846; --good: #5fd08b; --warn: #eab54d; --bad: #ff8585; --bar: #6ea2ff; --idle: #66738a } }
body { margin: 0 auto; padding: 24px 16px; max-width: 1280px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 24px } h2 { margin: 0 0 8px; font-size: 16px } p { margin: 4px 0; white-space: pre-line }
section { margin-top: 16px; padding: 16px; background: var(--card); border: 1px solid var(--line); border-radius: 8px }
.soft, th { color: var(--soft) } .fresh { color: var(--good) } .watch { color: var(--warn) }
.stale, .unknown, .failing, .held { color: var(--bad) } td[class] { font-weight: 600 }
.alert { margin-top: 12px; padding-left: 12px; border-left: 3px solid var(--bad) }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 6px 12px 6px 0; text-align: left; vertical-align: top; overflow-wrap: normal } th { font-weight: 500 }
td { white-space: nowrap } td:first-child, td[data-label=database] { white-space: normal; overflow-wrap: anywhere }
td:first-child { min-width: 10em } tbody tr { border-top: 1px solid var(--line) }
@media (max-width: 1279px) { thead { display: none } table, tbody { display: block }
  tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(6em, 1fr)); padding: 6px 0 }
  td { padding: 2px 8px 2px 0; white-space: normal; overflow-wrap: anywhere } td:first-child { grid-column: 1 / -1; font-weight: 600 }
  td + td::before { content: attr(data-label); display: block; color: var(--soft); font: 13px/1.5 system-ui, sans-serif } }
.gauge { position: relative; height: 20px; margin-top: 12px; background: var(--line); border-radius: 4px }
.gauge div { height: 100%; min-width: 3px; border-radius: 4px; background: currentColor }
.gauge i { position: absolute; top: -4px; bottom: -4px; border-left: 2px solid var(--ink) }
.axis { display: flex; justify-content: space-between; gap: 0 16px; flex-wrap: wrap; font-size: 13px; color: var(--soft) }
.chart { display: flex; align-items: flex-end; gap: 1px; height: 120px; border: solid var(--line); border-width: 1px 0 }
.chart div { flex: 1; min-height: 3px; background: currentColor; background-clip: content-box; padding: 0 .1% }
.chart .failed { min-height: 12px } .changed { color: var(--bar) } .idle { color: var(--idle) } .failed { color: var(--bad) }`;

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };

/** Text that is already HTML. */
class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

type Content = Markup | string | number | Content[];

/** Escapes every value but what it made itself. */
function html(parts: TemplateStringsArray, ...values: Content[]): Markup {
  const render = (value: Content): string => {
    if (Array.isArray(value)) return value.map(render).join("");
    return value instanceof Markup ? value.text : String(value).replace(/[&<>"']/g, (sign) => ENTITIES[sign]);
  };
  return new Markup(String.raw({ raw: parts }, ...values.map(render)));
}

export function renderPage(report: StatusReport): string {
  const { slot, alerts, runs, lake, checked_at } = report;
  const verdict = alerts.length > 0 ? plural(alerts.length, "alert") : "healthy";
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${slot.name}: ${verdict}</title>
<style>${new Markup(STYLE)}</style>
<header>
<h1>${slot.name}: <span class="${alerts.length > 0 ? "stale" : "fresh"}">${verdict}</span></h1>
<p class="soft">pg2delta status at ${clockTime(checked_at)}${lake ? `, for ${lake}` : ""}</p>
</header>
<main>
${alerts.length > 0 ? section("Alerts", alerts.map(alertBox)) : ""}
${section("Retained WAL", [html`<p>${describeSlot(slot)}</p>`, gauge(slot)])}
${table("Tables", tablesGrid(report), report.tables.map(failureBox))}
${table("Files", filesGrid(report))}
${section("Recent runs", runs.length > 0 ? chart(runs, checked_at) : html`<p>No sync has been recorded.</p>`)}
${table("Other slots that hold WAL", otherSlotsGrid(report))}
</main>
</html>
`.text;
}

function section(title: string, content: Content): Markup {
  return html`<section aria-label="${title}"><h2>${title}</h2>${content}</section>`;
}

function alertBox({ kind, message, remedy, since }: HeldAlert): Markup {
  return html`<div class="alert"><p><b>${kind}</b> <span class="soft">since ${clockTime(since)}</span></p>
<p>${message}</p><p class="soft">${remedy ?? ""}</p></div>`;
}

function failureBox({ failure }: TableStatus): Content {
  return failure
    ? html`<div class="alert"><p>${failure.message}</p><p class="soft">${failure.remedy ?? ""}</p></div>`
    : "";
}

/** It runs to the limit, or to what is retained where that is more; a tick marks the limit. */
function gauge({ state, retained_bytes: retained, limit_bytes: limit }: SlotStatus): Content {
  if (state !== "ok" || retained === null) return "";
  const scale = Math.max(1, limit, retained);
  const level = retained > limit ? "stale" : retained > 0.75 * limit ? "watch" : "fresh";
  const words = `${formatBytes(retained)} of ${formatBytes(limit)}`;
  const end = retained > limit ? `${formatBytes(retained)}; the tick is the limit` : `limit ${formatBytes(limit)}`;
  return html`<div class="gauge ${level}" role="meter" aria-label="Retained WAL" aria-valuemin="0"
 aria-valuemax="${scale}" aria-valuenow="${retained}" aria-valuetext="${words}">
<div style="width: ${percent(retained, scale)}"></div><i style="left: ${percent(limit, scale)}"></i></div>
<p class="axis"><span>0</span><span>${end}</span></p>`;
}

/** On a narrow screen each row becomes a card, whose cells carry their headings. */
function table(title: string, { headings, rows }: Grid, notes: Content = ""): Content {
  if (rows.length === 0) return "";
  const cell = (text: string, column: number): Markup => {
    const label = headings[column];
    const isVerdict = label === "freshness" || (label === "state" && /^(failing|held)$/.test(text));
    return html`<td data-label="${label}"${isVerdict ? html` class="${text}"` : ""}>${text}</td>`;
  };
  const head = headings.map((heading) => html`<th scope="col">${heading}</th>`);
  const body = rows.map((row) => html`<tr>${row.map(cell)}</tr>`);
  return section(title, html`<table><thead><tr>${head}</thead><tbody>${body}</table>${notes}`);
}

function chart(runs: Run[], now: string): Markup {
  const slowest = Math.max(1, ...runs.map(({ duration_ms }) => duration_ms));
  const last = runs[runs.length - 1];
  const bars = runs.map((run) => {
    const kind = run.error ? "failed" : run.inserted + run.updated + run.deleted > 0 ? "changed" : "idle";
    const words = `${describeRun(run, now)}${run.error ? `: ${run.error.message}` : ""}`;
    const height = percent(run.duration_ms, slowest);
    return html`<div class="${kind}" role="img" aria-label="${words}" title="${words}" style="height: ${height}"></div>`;
  });
  return html`<p>Last sync: ${describeRun(last, now)}.</p>
<p class="axis"><span>Duration, up to ${formatDuration(slowest)}</span><span><span class="changed">■</span> changed rows <span class="idle">■</span> no change <span class="failed">■</span> failed</span></p>
<div class="chart">${bars}</div>
<p class="axis"><span>${clockTime(runs[0].ended_at)}</span><span>${clockTime(last.ended_at)}</span></p>`;
}

function percent(part: number, whole: number): string {
  return `${((100 * part) / whole).toFixed(1)}%`;
}

function clockTime(time: string): string {
  return `${time.slice(0, 19).replace("T", " ")} UTC`;
}
