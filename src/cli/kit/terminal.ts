import { writeSync } from "node:fs";
import { isatty } from "node:tty";
// Version 5: later ones load Intl.Segmenter, which would add a tenth to the time of a short run.
import stringWidth from "string-width";

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;

export const STDOUT = 1;
export const STDERR = 2;

export function paint(style: keyof typeof STYLES, text: string, fd: number = STDOUT): string {
  const coloured = isatty(fd) && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return coloured ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

/** Escapes control characters, so that data cannot send commands to the terminal. Line breaks stay if `multiline`. */
export function printable(text: string, multiline = false): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    if (character === "\n") return multiline ? character : "\\n";
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** Writes at once and in full: `process.stdout` is slow to load, and may hold text back past an exit. */
export function write(fd: number, text: string): void {
  let rest = Buffer.from(text);
  while (rest.length > 0) {
    try {
      rest = rest.subarray(writeSync(fd, rest));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EPIPE") return;
      if (code !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
}

let transientShown = false;

/** Writes to stderr, over the transient line if there is one. */
export function note(text: string): void {
  write(STDERR, `${transientShown ? "\r\x1b[K" : ""}${text}`);
  transientShown = false;
}

/** Shows a line on stderr that the next `note` replaces. */
export function showTransient(line: string): void {
  note(line);
  transientShown = true;
}

export function print(line = ""): void {
  write(STDOUT, `${line}\n`);
}

export function printJson(value: unknown): void {
  print(printable(JSON.stringify(value, null, 2), true));
}

/** In terminal cells: a Chinese character takes two, a combining accent none. */
export function displayWidth(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

export function pad(text: string, width: number, flushRight = false): string {
  const spaces = " ".repeat(Math.max(0, width - displayWidth(text)));
  return flushRight ? spaces + text : text + spaces;
}

/** Aligns cells under their headings; a column of numbers is set flush right. */
export function formatTable(headings: string[], rows: string[][]): string {
  const lines = [headings, ...rows].map((row) => row.map((cell) => printable(cell)));
  const widths = headings.map((_, column) => lines.reduce((most, row) => Math.max(most, displayWidth(row[column])), 0));
  const numeric = headings.map((_, column) => rows.every((row) => /^(-?[\d,.]+( [kMGT]?B)?|-)?$/.test(row[column])));
  const [head, ...body] = lines.map((row) =>
    row
      .map((cell, column) => pad(cell, widths[column], numeric[column]))
      .join("  ")
      .trimEnd(),
  );
  return [paint("bold", head), ...body].join("\n");
}

/** Asks a yes-or-no question; undefined when there is no terminal to ask on. */
export async function confirm(question: string): Promise<boolean | undefined> {
  if (!isatty(0)) return undefined;
  const { createInterface } = await import("node:readline/promises");
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  try {
    const closed = new Promise<string>((resolve) => prompt.once("close", () => resolve("")));
    return /^y(es)?$/i.test((await Promise.race([prompt.question(`${question} [y/N] `), closed])).trim());
  } catch {
    return false;
  } finally {
    prompt.close();
  }
}
