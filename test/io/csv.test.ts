import { expect, test } from "vitest";
import { parseCsv, readCsv } from "../../src/io/csv.js";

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

/** Reads in pieces of 64 kB. `scanned` sums the text at hand at each attempt on a row, which reads `unquoted` once. */
async function readInPieces(text) {
  let given = 0;
  let scanned = 0;
  async function* pieces() {
    while (given < text.length) {
      given += 2 ** 16;
      yield text.slice(given - 2 ** 16, given);
    }
  }
  const dialect = {
    delimiter: ",",
    get unquoted() {
      scanned += given;
      return false;
    },
  };
  const results = [];
  for await (const result of readCsv(pieces(), dialect)) results.push(result);
  const lengths = results.flatMap(({ rows }) => rows.map((row) => row[1].length));
  return { scanned, lengths, fault: results.at(-1).fault };
}

test.each(["", '"'])("a long row is scanned a few times over, however many its pieces (quote: %j)", async (quote) => {
  const length = 5 * 2 ** 20;
  const { scanned, lengths } = await readInPieces(`1,${quote}${"x".repeat(length)}${quote}\n`);
  expect(lengths).toEqual([length]);
  expect(scanned / length).toBeGreaterThan(1);
  expect(scanned / length).toBeLessThan(4);
});

test("a row over the limit blames a quote only if one is open", async () => {
  const long = "x".repeat(2 ** 24 - 2);
  expect(await readInPieces(`1,${long}\n2,b`)).toMatchObject({ lengths: [long.length, 1], fault: undefined });
  expect(await readInPieces(`0,a\n1,${long}x\n2,b`)).toMatchObject({
    lengths: [1],
    fault: { tooLong: true, message: "line 2: the row is longer than 16 MB, the limit for a row" },
  });
  expect((await readInPieces(`1,"${long}\n2,b`)).fault.message).toContain(
    "a quote opens and does not close within 16 MB",
  );
});
