import { expect, test } from "vitest";
import { decompressorsFor } from "../../src/parquet/compression/codecs.js";

test("LZ4 pages are read bare or in Hadoop's frames, and refused when cut", async () => {
  const { LZ4 } = await decompressorsFor("LZ4");
  // "ab", a match of 20 bytes at distance 2, then "c".
  const block = "2f61620200011063";
  const text = `${"ab".repeat(11)}c`;
  const decoded = (hex, size) => Buffer.from(LZ4(Buffer.from(hex, "hex"), size)).toString();
  expect(decoded(block, 23)).toBe(text);
  expect(decoded(`0000001700000008${block}`.repeat(2), 46)).toBe(text + text);
  expect(decoded("00", 0)).toBe("");
  expect(() => decoded(block.slice(0, -2), 23)).toThrow("cut short");
});
