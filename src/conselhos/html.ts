import { decodeHTML } from "entities/decode";
import { oneLine } from "./text.js";

export interface Paragraph {
  text: string;
  /** The gazette marks a title as `identifica` and a summary as `ementa`. */
  kind?: string;
}

/** The gazette's HTML as plain paragraphs. A table row is one paragraph. */
export function paragraphsOf(html: string): Paragraph[] {
  return html
    .replace(/(?:<\/p>\s*)?<\/t[dh]>\s*(?=<t[dh]\b)/gi, " | ")
    .split(/<\/(?:p|tr|div|li|h\d)>|<br\s*\/?>/i)
    .map((piece) => ({
      text: oneLine(decodeHTML(piece.replace(/<\/?[a-z!][^<>]*>/gi, ""))),
      kind: /<p\b[^<>]*\bclass=["']?(\w+)/i.exec(piece)?.[1].toLowerCase(),
    }))
    .filter(({ text }) => text !== "");
}

export function plainText(html: string): string {
  return paragraphsOf(html)
    .map(({ text }) => text)
    .join("\n");
}
