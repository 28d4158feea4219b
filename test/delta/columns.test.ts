import fc from "fast-check";
import { expect, test } from "vitest";
import { BatchBuilder } from "../../src/columnar/batch.js";
import { Column } from "../../src/columnar/column.js";

const cellsOf = (column) => Array.from({ length: column.rows }, (_, row) => [...column.cell(row)]);

function columnOf(cells) {
  const ends = cells.map((_, row) => cells.slice(0, row + 1).flat().length);
  return new Column(Uint8Array.from(cells.flat()), Uint32Array.from([0, ...ends]));
}

test("rows taken from any slice of a column are its cells, whether or not they have one width", () => {
  const widths = fc.constantFrom([4], [8], [1], [16], [0], [0, 4], [0, 8], [4, 8], [0, 4, 8], [3, 5, 200]);
  const cells = widths.chain((sizes) => {
    const cell = fc.constantFrom(...sizes).chain((size) => fc.array(fc.nat(255), { minLength: size, maxLength: size }));
    return fc.array(cell, { minLength: 1, maxLength: 12 });
  });
  const property = fc.property(fc.array(fc.tuple(cells, fc.nat(), fc.array(fc.nat()))), (parts) => {
    const builder = new BatchBuilder(1);
    const expected = parts.flatMap(([all, skip, picks]) => {
      const start = skip % all.length;
      const rows = picks.map((pick) => pick % (all.length - start));
      builder.appendRows([columnOf(all).slice(start, all.length)], Uint32Array.from(rows));
      return rows.map((row) => all[start + row]);
    });
    expect(cellsOf(builder.batch()[0])).toEqual(expected);
  });
  fc.assert(property, { numRuns: 300, seed: 1 });
});
