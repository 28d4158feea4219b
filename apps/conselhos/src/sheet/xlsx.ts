import { readXlsx as readWorkbook, streamXlsxRows } from "hucre/xlsx";
import { Pg2DeltaError } from "pg2delta";
import { messageOf, Zip } from "pg2delta/kit";
import { withoutControls } from "../text.js";
import type { Cell, Grid } from "./grid.js";
import { type Collector, limitBytes, limitCount, MOST_BYTES } from "./limits.js";

/** The library builds each row up to its last formatted cell, and a tree of all the workbook's texts. */
const MOST_FORMATTED_CELLS = 20_000_000;
const MOST_TEXTS = 500_000;

/** A row, a cell with its column's letters, a shared text, or a run of one. */
const TAG = /<(?:\w+:)?(row|c|si|r)(?=[\s/>])(?:[^<>]*?\sr=["']([A-Z]+))?/g;

/** Other formats that are ZIP archives too, by an entry of theirs. */
const OTHER_FORMATS: Record<string, string> = {
  "content.xml": "in LibreOffice's OpenDocument format (.ods)",
  "xl/workbook.bin": "a binary workbook (.xlsb)",
  "Index/Document.iwa": "in the format of Apple's Numbers",
};

/** Reads the values of every sheet. Formulas count by their saved result. */
export async function readXlsx(path: string, bytes: Buffer, collector: Collector): Promise<Grid[]> {
  await inspect(path, collector);
  const grids: Grid[] = [];
  try {
    // Only the names: a sheet read whole is a full rectangle, which one formatted cell far away makes enormous.
    await readWorkbook(bytes, { sheets: ({ name }) => !grids.push({ name, format: "xlsx", rows: [] }) });
    for (const [sheet, grid] of grids.entries()) {
      await collector.pause();
      for await (const { index, values } of streamXlsxRows(bytes, { sheet })) {
        const filled = values.slice(0, values.findLastIndex((value) => value !== null) + 1);
        await collector.add(grid, { number: index + 1, cells: filled.map(cellOf) });
      }
    }
  } catch (error) {
    await collector.pause();
    if (error instanceof Pg2DeltaError) throw error;
    throw notAWorkbook(`the file is not an xlsx workbook, or is damaged (${messageOf(error)})`);
  }
  return grids;
}

export function notAWorkbook(message: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", message, {
    remedy: "Open it and save it as .xlsx (Excel 2007-365), with no password, or as CSV.",
  });
}

/** Refuses what the library would take too much memory to read, since its own limits are gigabytes, and fixed. */
async function inspect(path: string, collector: Collector): Promise<void> {
  const zip = await Zip.open(path);
  try {
    const entries = await zip.entries();
    const other = entries.find(({ name }) => Object.hasOwn(OTHER_FORMATS, name));
    if (other) throw notAWorkbook(`the file is ${OTHER_FORMATS[other.name]}, which is not read`);
    const unpacked = entries.reduce((sum, { size }) => sum + size, 0);
    limitBytes(unpacked, "unpacks to");
    const counts = { cells: 0, texts: 0 };
    for (const entry of entries) {
      await collector.pause();
      // This also proves the size that the entry states.
      const part = await zip.read(entry, MOST_BYTES).catch((error) => Promise.reject(error.within(entry.name)));
      await countTags(part.toString("latin1"), counts, collector);
    }
  } finally {
    zip.close();
  }
}

async function countTags(xml: string, counts: { cells: number; texts: number }, collector: Collector): Promise<void> {
  let column = 0;
  let tags = 0;
  for (const [, tag, letters = ""] of xml.matchAll(TAG)) {
    if (++tags % 100_000 === 0) await collector.pause();
    if (tag === "row") column = 0;
    else if (tag === "c") {
      const stated = [...letters].reduce((number, letter) => number * 26 + letter.charCodeAt(0) - 64, 0);
      const gap = Math.max(1, stated - column);
      column += gap;
      counts.cells += gap;
      limitCount(counts.cells, MOST_FORMATTED_CELLS, "cells, the formatted empty ones included");
    } else limitCount(++counts.texts, MOST_TEXTS, "different texts");
  }
}

function cellOf(value: string | number | boolean | Date | null): Cell | undefined {
  if (value === null) return undefined;
  if (typeof value === "string") return withoutControls(value);
  if (value instanceof Date) return { date: value.toJSON()?.split("T")[0] ?? "" };
  // Excel shows 15 digits; the rest is binary noise.
  return String(Number(Number(value).toPrecision(15)));
}
