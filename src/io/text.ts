// The one place where the bytes of a user's file become text.
// With no encoding stated, a file is what its byte order mark says, else UTF-8 if it is valid, else Windows-1252.
import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import iconv from "iconv-lite";
import { badInput } from "./bad-input.js";
import { readChunks, readStart } from "./chunks.js";

const BYTE_ORDER_MARKS = { efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" };

/** An accented letter or a typographic sign in UTF-8, seen byte by byte. Windows-1252 text hardly ever has these. */
const UTF8_SEQUENCE = /[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]/;

export interface TextFile {
  encoding: string;
  /** The text in pieces, without a byte order mark. Each call starts over. */
  read(): AsyncIterable<string>;
}

/** A spreadsheet's export, held in memory. It never fails: a person sees what was read. */
export function decodeText(bytes: Buffer): string {
  // Without its mark, UTF-16 shows by the zero byte of each ASCII character.
  const wide = markedEncoding(bytes)?.startsWith("utf-16") || bytes.subarray(0, 40).filter((byte) => !byte).length > 10;
  return iconv.decode(bytes, wide ? "utf-16" : isUtf8(bytes) ? "utf-8" : "windows-1252");
}

/** An XML document as UTF-8; undefined if it neither is UTF-8 nor declares Latin-1. */
export function xmlAsUtf8(bytes: Buffer): Buffer | undefined {
  if (isUtf8(bytes)) return bytes;
  const latin1 = /^<\?xml[^>]*encoding=.(iso-8859-1|latin1)/i.test(bytes.toString("latin1", 0, 100));
  return latin1 ? Buffer.from(bytes.toString("latin1")) : undefined;
}

/** A file of any size that is loaded unattended, so bytes that do not fit its encoding are an error. */
export async function openTextFile(path: string, setting?: string): Promise<TextFile> {
  const encoding = await encodingOf(path, setting);
  return { encoding, read: () => (encoding === "utf-8" ? readUtf8(path) : readEncoded(path, encoding)) };
}

function markedEncoding(start: Buffer): string | undefined {
  return Object.entries(BYTE_ORDER_MARKS).find(([mark]) => start.toString("hex", 0, 3).startsWith(mark))?.[1];
}

async function encodingOf(path: string, setting: string | undefined): Promise<string> {
  const start = await readStart(path, 3);
  const stated = markedEncoding(start) ?? setting;
  if (stated && stated !== "utf-8") return stated;
  if (start.subarray(0, 2).includes(0)) {
    throw badInput(
      "the file is not text, or is UTF-16 with no byte order mark",
      `If it is UTF-16, set encoding: utf-16${start[0] ? "le" : "be"}.`,
    );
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

/** For a file that is known to be valid. StringDecoder is several times faster than TextDecoder. */
async function* readUtf8(path: string): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  let first = true;
  for await (const chunk of readChunks(path)) {
    const text = decoder.write(chunk);
    yield first ? text.replace(/^\uFEFF/, "") : text;
    first = false;
  }
}

async function* readEncoded(path: string, encoding: string): AsyncGenerator<string> {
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
