import { decodeHTML, decodeHTMLStrict } from "entities/decode";
import { oneLine } from "./text.js";

export interface Paragraph {
  text: string;
  /** The gazette marks a title as `identifica` and a summary as `ementa`. */
  kind?: string;
}

/** The gazette's HTML as plain paragraphs. A table row is one paragraph. `most` counts empty ones too. */
export function paragraphsOf(html: string, most?: number): Paragraph[] {
  return html
    .replace(/(?:<\/p>\s*)?<\/t[dh]>\s*(?=<t[dh]\b)/gi, " | ")
    .split(/<\/(?:p|tr|div|li|h\d)>|<br\s*\/?>/i, most)
    .map((piece) => ({
      text: oneLine(decodeHTML(piece.replace(/<\/?[a-z!][^<>]*>/gi, ""))),
      kind: /<p\b[^<>]*\bclass=["']?(\w+)/i.exec(piece)?.[1].toLowerCase(),
    }))
    .filter(({ text }) => text !== "");
}

/** A title or a summary, which the gazette escapes even within CDATA. */
export function unescaped(text: string): string {
  return oneLine(decodeHTMLStrict(text));
}

export function plainText(html: string): string {
  return paragraphsOf(html)
    .map(({ text }) => text)
    .join("\n");
}
