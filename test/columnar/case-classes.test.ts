import { expect, test } from "vitest";
import { caseClasses, isInByteOrder } from "../../src/columnar/case-classes.js";
import { columnOf } from "../../src/columnar/values.js";

const texts = (...values) => columnOf({ kind: "string" }, values);

test("byte order puts a prefix first, and capitals before small letters", () => {
  expect(isInByteOrder(texts("", "B", "a", "a", "ab", "é"))).toBe(true);
  expect(isInByteOrder(texts("a", "B"))).toBe(false);
  expect(isInByteOrder(texts("ab", "a"))).toBe(false);
});

test("texts are parted by the case of what follows their shared prefix", () => {
  const { bytes } = caseClasses(texts("ID_ma", "ID_mA", "ID_Ma", "ID_MA", "ID_mb", "ID_é", "ID_"));
  expect([...bytes]).toEqual([0, 1, 2, 3, 0, 4, 0]);
});
