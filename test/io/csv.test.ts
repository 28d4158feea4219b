import { expect, test } from "vitest";
import { parseCsv } from "../../src/io/csv.js";

test("a stray quote can be kept within a line, but never joins lines", () => {
  const dialect = { delimiter: ";", keepStrayQuotes: true };
  expect(parseCsv('"Vida" e arte; b\n\n;"c"', dialect)).toEqual({
    rows: [
      ['"Vida" e arte', "b"],
      [null, "c"],
    ],
    lines: [1, 3],
  });
  expect(parseCsv('a;b\n"c;d\ne;"f"\n', dialect)).toMatchObject({ rows: [["a", "b"]], fault: { line: 2 } });
});
