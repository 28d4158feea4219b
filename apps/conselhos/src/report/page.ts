// The report as one page in Portuguese, with no script and nothing to fetch.
import { escapeUTF8 } from "entities/escape";
import { append, clip, MONTH_NAMES } from "../text.js";
import type { MonthCoverage } from "./coverage.js";
import type { CouncilReport, Counts, Report } from "./report.js";
import {
  BEHIND_WARNING,
  brazilianDate,
  COVERAGE_NAMES,
  counted,
  downloadAdvice,
  provenance,
  STATUS_NAMES,
  silenceRule,
  TYPOLOGY_NAMES,
} from "./wording.js";

/** Okabe and Ito's palette, which colour-blind readers can tell apart. */
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#f0e442", "#000000"];
const UNCLASSIFIED_COLOUR = "#d0d4d9";
/** The least number of acts in a month for each shade. */
const SHADES = [1, 3, 6, 12];
const OPEN_YEARS = 2;
const VALUES_SHOWN = 20;

const STYLE = `
  body { font: 15px/1.45 system-ui, sans-serif; color: #1b222a; background: #fff; max-width: 68rem; margin: 0 auto; padding: 1rem }
  * { print-color-adjust: exact }
  h2 { margin: 2.2rem 0 .4rem } p, dd { max-width: 50rem; overflow-wrap: anywhere }
  small, .muted { color: #56616d } .warning { background: #fff3cd; padding: .5rem .8rem }
  .scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
  th, td { padding: .3rem .5rem; border-bottom: 1px solid #e1e5ea; text-align: left; vertical-align: top }
  thead th { font-size: .85rem; vertical-align: bottom } .n { text-align: right } small { display: block; font-weight: 400 }
  .last { min-width: 15rem; overflow-wrap: anywhere } #situacao tbody th { min-width: 10rem }
  .status { padding: .1rem .5rem; border-radius: 1rem; white-space: nowrap }
  .silent { background: #fbdcd5 } .active { background: #d5efdf } .unknown { background: #e8eaed }
  .months { table-layout: fixed; min-width: 44rem } .months thead th:first-child { width: 11rem }
  .months td, .months thead th + th { text-align: center; border: 1px solid #e1e5ea; padding: .3rem 0; vertical-align: middle }
  .not_ingested { background: repeating-linear-gradient(135deg, #fff 0 4px, #d0d4d9 4px 6px) }
  .partial { background: radial-gradient(#c99700 1px, #fffbea 1.5px) 0 0 / 6px 6px }
  .months b { display: block; margin: 0 .4rem; border-radius: 3px }
  .s1 { background: #dbe9f6 } .s2 { background: #9ecae1 } .s3 { background: #2b72b0; color: #fff } .s4 { background: #08306b; color: #fff }
  .key { display: flex; flex-wrap: wrap; gap: .3rem 1.2rem; padding: 0; list-style: none }
  .key i { display: inline-block; width: 1.6rem; height: 1rem; margin-right: .4rem; vertical-align: -.15rem; border: 1px solid #aab2bb }
  .bar { display: flex; height: 1.2rem; min-width: 12rem; gap: 1px } .mix { width: 32% }
  summary { cursor: pointer; font-weight: 600; padding: .4rem 0 } summary span { font-weight: 400 }
  dt { font-weight: 600; margin-top: .4rem } dd { margin: 0 } h3, tbody th { overflow-wrap: anywhere }
  @media screen and (max-width: 46rem) {
    table, tbody, thead { display: block } table:not(.months) thead, .months thead th:first-child { display: none }
    tr { display: flex; flex-wrap: wrap; gap: .1rem .8rem; padding: .5rem 0; border-bottom: 1px solid #e1e5ea }
    th, td { padding: 0; border: 0 } tbody th, .last, .mix { width: 100%; min-width: 0 }
    td.n { text-align: left; font-size: .85rem } td.n::before { content: attr(data-label) ": "; color: #56616d } .zero { display: none }
    .months { min-width: 0; font-size: .8rem } .months tr { gap: 0; border: 0; padding: .2rem 0 } .months b { margin: 0 }
    .months td, .months thead th + th { flex: 1 1 0; min-width: 0; font-size: .72rem }
  }`;

/** Text that is already HTML. */
class Markup {
  constructor(readonly source: string) {}
}

type Content = string | number | false | null | undefined | Markup | Content[];

/** Escapes every value, so that the gazette's text stays text. */
function html(strings: TemplateStringsArray, ...values: Content[]): Markup {
  const render = (value: Content): string => {
    if (Array.isArray(value)) return value.map(render).join("");
    return value instanceof Markup ? value.source : escapeUTF8(value === false ? "" : String(value ?? ""));
  };
  return new Markup(String.raw({ raw: strings }, ...values.map(render)));
}

export function reportPage(report: Report): string {
  const { acts, councils, version, as_of, synthetic, months, behind } = report;
  const advice = downloadAdvice(report);
  const having = (status: CouncilReport["status"]): number => councils.filter((each) => each.status === status).length;
  const complete = months.filter(({ status }) => status === "complete").length;
  return html`<!doctype html>
<html lang="pt-BR">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Atos dos conselhos, versão ${version}</title>
<style>${new Markup(STYLE)}</style>
<h1>Atos dos conselhos nacionais</h1>
${behind && html`<p class="warning">${BEHIND_WARNING}</p>`}
${synthetic > 0 && html`<p class="warning">Inclui ${counted(synthetic, "ato sintético", "atos sintéticos")}, da demonstração. Não são dados reais.</p>`}
<p>${counted(acts, "ato", "atos")}, em ${brazilianDate(as_of)}. De ${counted(councils.length, "conselho", "conselhos")},
${counted(having("active"), "ativo", "ativos")}, ${having("silent")} em silêncio e ${having("unknown")} sem dados para dizer.
O Diário foi coletado por inteiro em ${complete} de ${counted(months.length, "mês", "meses")}.</p>
${advice && html`<p class="warning">${advice}</p>`}
${statusSection(report)}${acts > 0 && [monthsSection(report), typologySection(report)]}
${section("fonte", "Fonte", html`<dl>${provenance(report).map(([label, text]) => html`<dt>${label}</dt><dd>${text}</dd>`)}</dl>`)}
</html>
`.source;
}

function section(id: string, title: string, ...content: Content[]): Markup {
  return html`<section id="${id}" aria-label="${title}"><h2>${title}</h2>${content}</section>\n`;
}

function table(kind: string, headings: Content, rows: Content[]): Markup {
  const body = rows.map((cells) => html`<tr>${cells}</tr>\n`);
  return html`<div class="scroll"><table class="${kind}"><thead><tr>${headings}</tr></thead><tbody>${body}</tbody></table></div>`;
}

function numberHeadings(labels: string[]): Markup[] {
  return labels.map((label) => html`<th class="n">${label}</th>`);
}

/** A phone shows each number with its label, and no zeros. */
function numbers(labels: string[], values: number[]): Markup[] {
  return values.map(
    (value, index) =>
      html`<td class="n${value === 0 && " zero"}" data-label="${labels[index]}">${value.toLocaleString("pt-BR")}</td>`,
  );
}

function rowHeading({ label, name }: { label: string; name?: string | null }): Markup {
  return html`<th scope="row" title="${name}">${label}</th>`;
}

function statusSection(report: Report): Markup {
  const order = Object.keys(STATUS_NAMES);
  const labels = ["Meses coletados sem ato", "Meses coletados em parte", "Meses não coletados", "Matérias a revisar"];
  const headings = [html`<th>Conselho</th><th>Situação</th>`, numberHeadings(labels), html`<th>Último ato</th>`];
  const rowOf = ({ label, name, status, last_act, months_since: since, ...council }: CouncilReport): Content => {
    const words = clip([council.last_act_reference, council.last_act_summary].filter(Boolean).join(": "), 180);
    return [
      html`<th scope="row">${label}${name !== label && html`<small>${name}</small>`}</th>`,
      html`<td><span class="status ${status}">${STATUS_NAMES[status]}</span></td>`,
      numbers(labels, [since.complete, since.partial, since.not_ingested, council.awaiting_review]),
      html`<td class="last">${last_act ? brazilianDate(last_act) : "Nenhum ato conhecido"}<small>${words}</small></td>`,
    ];
  };
  const councils = report.councils.toSorted(
    (a, b) => order.indexOf(a.status) - order.indexOf(b.status) || (a.last_act ?? "").localeCompare(b.last_act ?? ""),
  );
  const [some, none] = [councils.filter(({ last_act }) => last_act), councils.filter(({ last_act }) => !last_act)];
  return section(
    "situacao",
    "Conselhos ativos e em silêncio",
    html`<p class="muted">${silenceRule(report)}</p>`,
    some.length > 0 && table("", headings, some.map(rowOf)),
    none.length > 0 &&
      html`<details><summary>${counted(none.length, "conselho", "conselhos")} sem ato conhecido</summary>${table("", headings, none.map(rowOf))}</details>`,
  );
}

function monthsSection({ months, councils }: Report): Markup {
  const byYear = new Map<string, MonthCoverage[]>();
  for (const coverage of months) append(byYear, coverage.month.slice(0, 4), coverage);
  const headings = html`<th>Conselho</th>${MONTH_NAMES.map((name) => html`<th>${name.slice(0, 3).toLowerCase()}</th>`)}`;
  const actsIn = ({ years }: CouncilReport, year: string): number =>
    years.find((each) => each.year === Number(year))?.acts ?? 0;
  const empty: string[] = [];
  const years: Markup[] = [];
  for (const [year, covered] of [...byYear].reverse()) {
    const ingested = covered.some(({ status }) => status !== "not_ingested");
    const shown = councils.filter(
      (council) => (ingested && (council.last_act || council.acts > 0)) || actsIn(council, year) > 0,
    );
    if (shown.length === 0) {
      empty.unshift(year);
      continue;
    }
    const acts = shown.reduce((sum, council) => sum + actsIn(council, year), 0);
    const complete = covered.filter(({ status }) => status === "complete").length;
    const calendar = MONTH_NAMES.map((_, index) => covered.find(({ month }) => Number(month.slice(5)) === index + 1));
    const rows = shown.map((council) => [rowHeading(council), calendar.map((month) => monthCell(council, month))]);
    const summary = `${counted(acts, "ato", "atos")}; ${counted(complete, "mês coletado", "meses coletados")} por inteiro`;
    years.push(html`<details${years.length < OPEN_YEARS && " open"}><summary>${year} <span class="muted">${summary}</span></summary>
${table("months", headings, rows)}</details>\n`);
  }
  const rest = empty.length > 0 && html`<p class="muted">Anos sem ato e sem mês coletado: ${empty.join(", ")}.</p>`;
  const key = html`<ul class="key"><li><i></i>mês coletado: 0 é ausência de ato</li>
<li><i class="partial"></i>coletado em parte</li><li><i class="not_ingested"></i>não coletado: nada se sabe do Diário</li></ul>`;
  return section("meses", "Atos por conselho e mês", key, years, rest);
}

function monthCell({ months }: CouncilReport, coverage: MonthCoverage | undefined): Markup {
  if (!coverage) return html`<td class="muted" title="fora do período">–</td>`;
  const { month, status } = coverage;
  const acts = months[month] ?? 0;
  const shade = SHADES.filter((least) => acts >= least).length;
  const content = acts > 0 ? html`<b class="s${shade}">${acts}</b>` : status === "complete" && "0";
  return html`<td class="${status}" title="${brazilianDate(month)}: ${COVERAGE_NAMES[status]}">${content}</td>`;
}

function typologySection({ typologies, councils, variables, acts, totals }: Report): Markup {
  const kinds = [
    ...typologies.map((code, index) => ({ code, colour: COLOURS[index % COLOURS.length] })),
    { code: "Sem classificação", colour: UNCLASSIFIED_COLOUR },
  ];
  const key = kinds.map(
    ({ code, colour }) =>
      html`<li><i style="background:${colour}"></i>${[code, TYPOLOGY_NAMES[code]].filter(Boolean).join(": ")}</li>`,
  );
  const labels = [...kinds.map(({ code }) => code), "Total", "% dos atos"];
  const rowOf = (group: Counts & { label: string }): Content => {
    const counts = [...typologies.map((code) => group.typologies[code] ?? 0), group.unclassified];
    const parts = kinds.map(({ code, colour }, index) => {
      const share = `${code}: ${Math.round((100 * counts[index]) / group.acts)}%`;
      return (
        counts[index] > 0 && html`<span style="flex:${counts[index]};background:${colour}" title="${share}"></span>`
      );
    });
    return [
      rowHeading(group),
      html`<td class="mix"><div class="bar">${parts}</div></td>`,
      numbers(labels, [...counts, group.acts, Math.round((1000 * group.acts) / acts) / 10]),
    ];
  };
  const mix = (heading: string, groups: (Counts & { label: string })[]): Markup =>
    table("", [html`<th>${heading}</th><th>Proporção</th>`, numberHeadings(labels)], groups.map(rowOf));
  const publishing = councils.filter(({ acts }) => acts > 0).sort((a, b) => b.acts - a.acts);
  return section(
    "tipologias",
    "O que decidem",
    html`<ul class="key">${key}</ul>`,
    mix("Conselho", [...publishing, { label: "Total", ...totals }]),
    variables.map(({ name, values }) => [
      html`<h3>Por ${name}</h3>`,
      mix(
        "Valor",
        values.slice(0, VALUES_SHOWN).map((counts) => ({ ...counts, label: clip(counts.value, 120) || "Sem valor" })),
      ),
      values.length > VALUES_SHOWN && html`<p class="muted">A planilha tem todos os ${values.length} valores.</p>`,
    ]),
  );
}
