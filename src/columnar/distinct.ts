/** The distinct cells of a column, in the order of their first rows. */
import type { Column } from "./column.js";
import { emptyKernel, type Kernel } from "./kernel.js";

export interface Numbered {
  /** The first row of each distinct cell. */
  firsts: Uint32Array;
  /** For each row that is not null, which of those it equals. */
  numbers: Uint32Array;
}

/** Undefined if there are more than `most`, not counting null. */
export function numberCells(column: Column, most: number): Numbered | undefined {
  const kernel = emptyKernel();
  const { count, numbered, firsts, numbers } = numberIn(kernel, column, most, true);
  if (count < 0) return undefined;
  return { firsts: kernel.words(firsts, count).slice(), numbers: kernel.words(numbers, numbered).slice() };
}

/** The rows of each distinct cell, null included. */
export function groupsOf(column: Column): Uint32Array[] {
  const [kernel, { rows }] = [emptyKernel(), column];
  const { count, numbers } = numberIn(kernel, column, rows, false);
  const [sortedAt, endsAt] = [kernel.allocate(4 * rows), kernel.allocate(4 * count)];
  kernel.loops.groupRows(numbers, rows, count, sortedAt, endsAt);
  const [sorted, ends] = [kernel.words(sortedAt, rows).slice(), kernel.words(endsAt, count)];
  return Array.from(ends, (end, group) => sorted.subarray(group > 0 ? ends[group - 1] : 0, end));
}

function numberIn(
  kernel: Kernel,
  column: Column,
  most: number,
  skipsNulls: boolean,
): Record<"count" | "numbered" | keyof Numbered, number> {
  const size = 2 ** Math.ceil(Math.log2(2 * most + 1));
  const [slots, numbers, firsts] = [size, column.rows, most].map((words) => kernel.allocate(4 * words));
  const parameters = [column.rows, Number(skipsNulls), most, slots, size - 1, numbers, firsts];
  const count = kernel.loops.numberCells(...kernel.putColumn(column), ...parameters);
  return { count, numbered: kernel.words(slots, 1)[0], numbers, firsts };
}
