import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parseArticle } from "../../apps/conselhos/src/dou/article.js";
import { loadConfig } from "../../src/config/load.js";
import { decodeText, streamText } from "../../src/io/text.js";

const folder = mkdtempSync(join(tmpdir(), "pg2delta-text-"));
afterAll(() => rmSync(folder, { recursive: true }));

const bytesOf = (text) => Buffer.from(text, "latin1");
const wide = (text) => Buffer.from(text, "utf16le");

/** The text or the error, which must be the same from memory and from a file. */
async function read(bytes, encoding?) {
  const options = { encoding, naming: (name) => `say ${name}` };
  const path = join(folder, "file");
  writeFileSync(path, bytes);
  const streamed = async () => {
    let text = "";
    for await (const piece of streamText(path, options)) text += piece;
    return text;
  };
  const [first, second] = await Promise.all(
    [streamed, async () => decodeText(bytes, options)].map((way) => way().catch((it) => `${it.message}. ${it.remedy}`)),
  );
  expect(first).toBe(second);
  return first;
}

test.each([
  ["windows-1252", bytesOf("S\xe3o \x96 \x80"), "São – €", "windows-1252"],
  ["windows-1251", bytesOf("\xf0\xe5\xea\xe0"), "река", "windows-1252"],
  ["iso-8859-2", bytesOf("\xa3\xf3d\xbc"), "Łódź", "windows-1252"],
  ["shift_jis", bytesOf("\x93\x8c\x82\xcc"), "東の", "windows-1252"],
  ["euc-kr", bytesOf("\xb0\xad"), "강", "windows-1252"],
  ["utf-16le", wide("\uFEFFaç"), "aç", "utf-16le"],
  ["utf-16le", wide("ab"), "ab", "utf-16le"],
  ["utf-16be", wide("\uFEFFaç").swap16(), "aç", "utf-16be"],
])("%s is refused until it is named", async (encoding, bytes, text, suggested) => {
  expect(await read(bytes)).toMatch(new RegExp(`^line 1 is not valid UTF-8.*say ${suggested}`));
  expect(await read(bytes, encoding)).toBe(text);
});

test("UTF-8's byte order mark is no part of the text, and outranks the setting", async () => {
  for (const encoding of [undefined, "windows-1252"])
    expect(await read(Buffer.from("\uFEFFç\uFFFD"), encoding)).toBe("ç\uFFFD");
});

test.each([
  ["windows-1252", bytesOf("S\xe3o"), "SÃ£o"],
  ["utf-16le", wide("São"), Buffer.from("São").toString("utf16le")],
])("a UTF-8 file is refused under %s alone, and read by either remedy", async (encoding, other, misread) => {
  const bytes = Buffer.from("São");
  const [, first, second] = /valid UTF-8.*say (\S+)\. .*say (\S+)\.$/.exec(await read(bytes, encoding));
  expect([await read(bytes, first), await read(other, first)]).toEqual(["São", "São"]);
  expect(await read(bytes, second)).toBe(misread);
});

test("only the whole file tells whether it is UTF-8", async () => {
  const ascii = "a".repeat(2 ** 17);
  expect(await read(bytesOf(ascii), "windows-1252")).toBe(ascii);
  expect(await read(Buffer.from(`${ascii}ç`), "windows-1252")).toContain("is valid UTF-8");
  expect(await read(bytesOf(`${ascii}\xe3`), "utf-8/windows-1252")).toBe(`${ascii}ã`);
});

test.each([
  ["each kind of line end", bytesOf("a\r\nb\rc\n\n\xe3\nd"), undefined, "line 5 "],
  ["a CRLF across two chunks", bytesOf(`${"a".repeat(2 ** 16 - 1)}\r\n\xff`), undefined, "line 2 "],
  ["a file cut inside a character", Buffer.from("a\nç").subarray(0, -1), undefined, "line 2 "],
  ["half a surrogate pair", wide("Ċ\r\nb\n\ud800c\n"), "utf-16le", "line 3 "],
  ["UTF-16 of the other order", wide("\uFEFFab").swap16(), "utf-16le", "say utf-16be"],
  ["UTF-16 under a code page", wide("\uFEFFab"), "windows-1252", "say utf-16le"],
  ["a syllable that only CP949 has", bytesOf("a\n\x8c\x63"), "euc-kr", "line 2 is not valid EUC-KR"],
  ["a character that only Hong Kong's Big5 has", bytesOf("a\n\x87\x40"), "big5", "line 2 is not valid BIG5"],
])("the fault is named in %s", async (_, bytes, encoding, says) => {
  expect(await read(bytes, encoding)).toContain(says);
});

test.each(["pg2delta.yaml", "query.sql", ".env"])("%s must be UTF-8", async (name) => {
  const files = {
    "pg2delta.yaml": "lake: x\ntables: { t: { query_file: query.sql } }",
    "query.sql": "\nselect",
    ".env": "\n",
  };
  for (const [file, text] of Object.entries(files))
    writeFileSync(join(folder, file), bytesOf(file === name ? `${text} # \xe3` : text));
  await expect(loadConfig(join(folder, "pg2delta.yaml"))).rejects.toMatchObject({
    code: "CONFIG_INVALID",
    message: `${join(folder, name)}: line 2 is not valid UTF-8`,
    remedy: "Save the file as UTF-8.",
  });
});

test("an article is in the encoding that it declares, or that is named for it", () => {
  const xml = "<article><body><Texto><![CDATA[\xe3\x96]]></Texto></body></article>";
  const textOf = (text, encoding?) => parseArticle(bytesOf(text), encoding).text("Texto");
  expect(textOf(`<?xml version="1.0" encoding='windows-1251'?>${xml}`, "windows-1252")).toBe("г–");
  expect(() => textOf(xml)).toThrow(/line 1 is not valid UTF-8.*--encoding windows-1252/);
  expect(textOf(xml, "windows-1252")).toBe("ã–");
  const untrue = `<?xml version="1.0" encoding="ISO-8859-1"?>${xml.replace("\xe3\x96", "\xc3\xa3")}`;
  expect(() => textOf(untrue)).toThrow("--encoding utf-8/windows-1252");
  expect(textOf(untrue, "utf-8/windows-1252")).toBe("ã");
});
