import { Pg2DeltaError } from "pg2delta";
import { monthRange, parseMonth } from "pg2delta/kit";
import { MONTH_NAMES, sha256 } from "../text.js";

export const OPEN_DATA_PAGE = "https://www.in.gov.br/acesso-a-informacao/dados-abertos/base-de-dados";
const FIRST_MONTH = "2002-01";

export interface Revision {
  url: URL;
  /** Where bronze keeps it. The link's path and its `t` identify a revision; `t` first, so that names sort by age. */
  file: string;
}

/** Reads `2026-08` or `2026-01..2026-08` as a list of months. */
export function parseMonths(text: string): string[] {
  const ends = text.split("..").map((end) => {
    const { year, month } =
      /^(?<year>20\d\d)-(?<month>\d\d?)$/.exec(end.trim())?.groups ??
      /^(?<month>\d\d?)\/(?<year>20\d\d)$/.exec(end.trim())?.groups ??
      {};
    return parseMonth(`${year}-${month?.padStart(2, "0")}`) ?? "";
  });
  const [first, last = first] = ends;
  if (ends.length > 2 || first < FIRST_MONTH || last < first) {
    throw new Pg2DeltaError("USAGE", `"${text}" is not a month, or a range of months, from ${FIRST_MONTH} on`, {
      remedy: "Write a month as 2026-08, and a range as 2026-01..2026-08, earliest first.",
    });
  }
  return monthRange(first, last);
}

export function listingUrl(page: string, month: string): URL {
  const url = URL.canParse(page) ? new URL(page) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Pg2DeltaError("CONFIG_INVALID", `"${page}" is not an http or https address without a login`, {
      remedy: `Correct --url or CONSELHOS_DOU_URL; the default is ${OPEN_DATA_PAGE}`,
    });
  }
  url.searchParams.set("ano", month.slice(0, 4));
  url.searchParams.set("mes", MONTH_NAMES[Number(month.slice(5)) - 1]);
  return url;
}

/** The links to Section 1 of `month` on a listing page, in the order of their names. */
export function findRevisions(html: string, page: URL, month: string): Revision[] {
  const wanted = new RegExp(`/(S01${month.slice(5)}${month.slice(0, 4)}[\\w%.-]{0,80}\\.zip)(?:/|$)`, "i");
  const found = new Map<string, Revision & { name: string }>();
  for (const [, , href] of html.matchAll(/\bhref\s*=\s*(["'])(.*?)\1/gis)) {
    const link = href.trim().replace(/&(amp|#38|#x26);/gi, "&");
    if (!URL.canParse(link, page.href)) continue;
    let url = new URL(link, page);
    const name = wanted.exec(url.pathname)?.[1];
    if (!name || !/^https?:$/.test(url.protocol)) continue;
    // A mirror's copy of the page still names the original site.
    if (url.host === new URL(OPEN_DATA_PAGE).host) url = new URL(page.origin + url.pathname + url.search);
    const time = /^\d{1,16}$/.exec(url.searchParams.get("t") ?? "")?.[0] ?? "0";
    const file = `mensal/${month}/${time}-${sha256(url.pathname).slice(0, 8)}/${name}`;
    found.set(file, { url, file, name });
  }
  return [...found.values()].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}
