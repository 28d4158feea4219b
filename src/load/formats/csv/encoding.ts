import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { readChunks } from "../chunks.js";
import { badInput } from "../sheet.js";

const BYTE_ORDER_MARKS = { efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" };

/** An accented letter or a typographic sign in UTF-8, seen byte by byte. Windows-1252 text hardly ever has these. */
const UTF8_SEQUENCE = /[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]/;

/** The byte order mark decides, then the setting; else UTF-8 if every byte agrees, and Windows-1252 if none does. */
export async function detectEncoding(path: string, start: Buffer, setting: string | undefined): Promise<string> {
  const marked = Object.entries(BYTE_ORDER_MARKS).find(([mark]) => start.toString("hex", 0, 3).startsWith(mark));
  const stated = marked?.[1] ?? setting;
  if (stated && stated !== "utf-8") return stated;
  if (start.subarray(0, 2).includes(0)) {
    throw badInput("the file is not text, or is UTF-16 with no byte order mark", "If it is, set encoding: utf-16le.");
  }
  let valid = true;
  for await (const chunk of readChunks(path)) valid &&= isUtf8(chunk);
  if (valid) return "utf-8";

  let someUtf8 = false;
  for await (const chunk of readChunks(path)) someUtf8 ||= UTF8_SEQUENCE.test(chunk.toString("latin1"));
  if (!stated && !someUtf8) return "windows-1252";
  throw badInput(
    `line ${await firstInvalidLine(path)} is not valid UTF-8${stated ? "" : ", though other text in the file is"}`,
    "The file is damaged or mixes encodings. If it is all in another one, name that with the encoding setting.",
  );
}

async function firstInvalidLine(path: string): Promise<number> {
  let line = 1;
  for await (const chunk of readChunks(path)) {
    const parts = chunk.toString("latin1").split("\n");
    const invalid = parts.findIndex((part) => !isUtf8(Buffer.from(part, "latin1")));
    if (invalid >= 0) return line + invalid;
    line += parts.length - 1;
  }
  return line;
}

/** The file's text in pieces, without a byte order mark. */
export async function* readText(path: string, encoding: string): AsyncGenerator<string> {
  if (encoding === "utf-8") {
    // Already validated, and several times faster than TextDecoder.
    const decoder = new StringDecoder();
    let first = true;
    for await (const chunk of readChunks(path)) {
      const text = decoder.write(chunk);
      yield first ? text.replace(/^\uFEFF/, "") : text;
      first = false;
    }
    return;
  }
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Buffer): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw badInput(`the file is not valid ${encoding}`, "Name its encoding with the encoding setting.");
    }
  };
  for await (const chunk of readChunks(path)) yield decode(chunk);
  yield decode();
}
