// What one file may cost. A workbook of a few kilobytes can unpack to gigabytes, and all of it is held in memory.
import { setImmediate } from "node:timers/promises";
import { Pg2DeltaError } from "pg2delta";
import { formatBytes, formatCount } from "pg2delta/kit";
import { type Grid, hasContent, type Row } from "./grid.js";

export const MOST_BYTES = 128 * 2 ** 20;
const MOST_CELLS = 1_000_000;
const ROWS_BETWEEN_PAUSES = 500;

export function limitBytes(bytes: number, verb: string): void {
  if (bytes > MOST_BYTES)
    throw tooLarge(`${verb} ${formatBytes(bytes)}, above the limit of ${formatBytes(MOST_BYTES)}`);
}

export function limitCount(count: number, most: number, what: string): void {
  if (count > most) throw tooLarge(`has more than the limit of ${formatCount(most)} ${what}`);
}

function tooLarge(fault: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", `the file ${fault}`, {
    remedy: "Copy only the cells that hold acts to a new file, or to several.",
  });
}

/** Gathers the rows of one file, until they are too many or the user interrupts. */
export class Collector {
  readonly #signal: AbortSignal | undefined;
  #rows = 0;
  #cells = 0;

  constructor(signal?: AbortSignal) {
    this.#signal = signal;
  }

  async add(grid: Grid, row: Row): Promise<void> {
    if (++this.#rows % ROWS_BETWEEN_PAUSES === 0) await this.pause();
    if (!hasContent(row)) return;
    this.#cells += row.cells.length;
    limitCount(this.#cells, MOST_CELLS, "cells");
    grid.rows.push(row);
  }

  /** A signal is heard only when the event loop turns. */
  async pause(): Promise<void> {
    await setImmediate();
    this.#signal?.throwIfAborted();
  }
}
