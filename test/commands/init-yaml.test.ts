import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { key, list } from "../../src/commands/init/yaml.js";

test("any name is written on one line, and reads back the same as a key and in a list", () => {
  const awkward = [
    "<<",
    "null",
    "1e3",
    "a: b",
    "a #b",
    "a,b",
    "[",
    "-",
    "---",
    "?",
    " ",
    "a\nb",
    "'\"",
    "\u2028",
    "\x7f",
  ];
  const check = (name) => {
    const line = `${key(name)}: ${list([name])}`;
    expect(line).not.toMatch(/[\p{Cc}\u2028]/u);
    expect(parse(line, { merge: true })).toEqual({ [name]: [name] });
  };
  awkward.forEach(check);
  fc.assert(fc.property(fc.string({ unit: "binary-ascii", minLength: 1 }), check), { seed: 1 });
});
