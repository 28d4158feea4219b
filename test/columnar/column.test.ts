import fc from "fast-check";
import { expect, test } from "vitest";
import xxhash from "xxhash-wasm";
import { ColumnBuilder } from "../../src/columnar/column.js";
import { extremes, sortedRows } from "../../src/columnar/order.js";
import { DROP, splice } from "../../src/columnar/splice.js";
import { columnOf } from "../../src/columnar/values.js";
import { checksums } from "../../src/delta/merge/checksum.js";

function addCell(builder, cell) {
  const at = builder.reserve(cell.length);
  builder.bytes.set(cell, at);
  builder.endCell();
}

function columnOfCells(cells) {
  const builder = new ColumnBuilder();
  for (const cell of cells) addCell(builder, cell);
  return builder.column();
}

const cellsOf = (column) => Array.from({ length: column.rows }, (_, row) => Uint8Array.from(column.cell(row)));

/** Cells of one width, or of several with nulls among them. */
const someCells = (length) =>
  fc.constantFrom([1], [4], [8], [16], [0, 4], [0, 5, 200]).chain((widths) =>
    fc.array(
      fc.constantFrom(...widths).chain((width) => fc.uint8Array({ minLength: width, maxLength: width })),
      length,
    ),
  );

test("a builder holds what it was given, whatever the mix of widths and of ways to append", () => {
  const step = fc.tuple(fc.constantFrom("whole", "range", "rows", "cells", "clear"), someCells({ minLength: 1 }));
  const property = fc.property(fc.array(step), (steps) => {
    const builder = new ColumnBuilder();
    let expected = [];
    for (const [way, cells] of steps) {
      const column = columnOfCells([cells[0], ...cells]).slice(1, cells.length + 1);
      if (way === "whole") builder.appendRange(column, 0, column.rows);
      if (way === "range") builder.appendRange(column, 1, column.rows);
      if (way === "rows") builder.appendRows(column, Uint32Array.from(cells.keys()).reverse());
      if (way === "cells") for (const cell of cells) addCell(builder, cell);
      if (way === "clear") builder.clear();
      const added = { range: cells.slice(1), rows: cells.toReversed() }[way] ?? cells;
      expected = way === "clear" ? [] : [...expected, ...added];
      expect(cellsOf(builder.column()).join(";")).toBe(expected.join(";"));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a checksum is the XXH64 of each cell after its null flag, in batches small and large", async () => {
  const { h64Raw } = await xxhash();
  const check = async (columns) => {
    const sums = await checksums(columns.map(columnOfCells));
    for (const row of columns[0].keys()) {
      const encoded = Buffer.concat(columns.flatMap((cells) => [Uint8Array.of(cells[row].length && 1), cells[row]]));
      expect(sums.cell(row).readBigUInt64LE()).toBe(h64Raw(encoded));
    }
  };
  const batch = fc.array(someCells({ minLength: 5, maxLength: 5 }), { minLength: 1 });
  await fc.assert(fc.asyncProperty(batch, check), { seed: 1, numRuns: 50 });
  const many = (width) => Array.from({ length: 5000 }, (_, row) => Buffer.alloc(width(row), row));
  await check([many(() => 8), many((row) => (row % 3) * 7), many(() => 4)]);
  const large = [1, 3, 0, 5, 1].map((megabytes, row) => Buffer.alloc(megabytes << 20, row));
  await check([large, large.toReversed()]);
});

test("an added column changes no checksum of a row in which it is null, large or small", async () => {
  const values = columnOfCells([Buffer.of(1), Buffer.alloc(5 << 20, 1), Buffer.alloc(5 << 20, 2), Buffer.of(2)]);
  const added = columnOfCells([[], [], [7], [7]].map((cell) => Buffer.from(cell)));
  const nulls = columnOfCells(Array(4).fill(Buffer.of()));
  const [before, after, whole] = await Promise.all([
    checksums([values]),
    checksums([added, values, nulls], [0, 2]),
    checksums([values, added]),
  ]);
  expect(cellsOf(after)).toEqual([...cellsOf(before).slice(0, 2), ...cellsOf(whole).slice(2)]);
});

test("a splice replaces and drops the edited rows, and is the same column if none changes", () => {
  const edits = fc.array(fc.constantFrom("keep", "same", "replace", "replace", "drop"), { minLength: 6, maxLength: 6 });
  const property = fc.property(someCells({ minLength: 13, maxLength: 13 }), edits, (all, ways) => {
    const [cells, sourceCells] = [all.slice(1, 7), all.slice(1)];
    const edited = [...ways.keys()].filter((row) => ways[row] !== "keep");
    const sourceOf = (row) => ({ keep: row, same: row, replace: 11 - row, drop: DROP })[ways[row]];
    const column = columnOfCells(all).slice(1, 7);
    const source = columnOfCells(all).slice(1, 13);
    const spliced = splice(column, Int32Array.from(edited), Int32Array.from(edited, sourceOf), source);
    const expected = cells.map((_, row) => sourceCells[sourceOf(row)]).filter(Boolean);
    expect(cellsOf(spliced)).toEqual(expected);
    expect(spliced === column).toBe(expected.join(";") === cells.join(";"));
    expect(cellsOf(column)).toEqual(cells);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each([
  ["boolean", fc.boolean()],
  ["integer", fc.integer()],
  ["long", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  ["string", fc.array(fc.constantFrom("a", "aaaa", "b", "é", "\x01"), { maxLength: 4 }).map((it) => it.join(""))],
])("the extremes of a %s column are the ends of its sorted values", (kind, value) => {
  const property = fc.property(fc.array(fc.option(value), { maxLength: 8 }), (values) => {
    const type = { kind };
    const column = columnOf(type, [null, ...values]).slice(1, values.length + 1);
    const sorted = [...sortedRows([type], [column], values.length)].filter((row) => values[row] !== null);
    const found = extremes(type, column);
    expect([values[found?.min], values[found?.max]]).toEqual([values[sorted[0]], values[sorted.at(-1)]]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
