import { parsed } from "./values.js";

export interface DecimalSize {
  precision: number;
  scale: number;
}

/** What `init` and the warnings suggest: 29 digits before the point, and 9 after it. */
export const USUAL_DECIMAL = "decimal(38,9)";

const MOST_DIGITS = 38;

function parseNumeric(text: string): DecimalSize | "string" | undefined {
  if (text === "string") return text;
  const [, precision, scale] = (/^(?:decimal|numeric)\s*\(\s*(\d+)\s*,\s*(\d+)\s*\)$/i.exec(text) ?? []).map(Number);
  return precision >= 1 && precision <= MOST_DIGITS && scale <= precision ? { precision, scale } : undefined;
}

export const numericType = parsed(
  parseNumeric,
  `string, or a type such as ${USUAL_DECIMAL} with at most ${MOST_DIGITS} digits`,
  (text) => (/\(\s*\d+$/.test(text) ? `"${text}" ends at a comma; inside { }, write it in quotes` : undefined),
);
