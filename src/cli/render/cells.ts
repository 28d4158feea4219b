/** Exact values as CSV cells. */
import type { DataType } from "../../delta/log/schema.js";
import type { Value } from "../../delta/schema/value.js";
import { cellText } from "../../io/json.js";

const NUMBER = /^-?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;

/** Null is nothing and empty text is `""`. What a spreadsheet would run as a formula gets a leading apostrophe. */
export function csvCell(value: Value, type: DataType): string {
  if (value === null) return "";
  const text = cellText(value, type);
  const safe = /^(?:\s*[=+\-@]|[\t\r])/.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  // Spreadsheets in many countries split at semicolons.
  return safe === "" || /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}
