// The one place where the bytes of a user's file become text: UTF-8, unless another encoding is named. Nothing is
// guessed, since nearly any bytes are valid in some encoding, and a wrong guess garbles in silence.
import { isAscii } from "node:buffer";
import { readFileSync } from "node:fs";
import type { Pg2DeltaError } from "../errors.js";
import { badInput } from "./bad-input.js";
import { readChunks, readStart } from "./chunks.js";

export interface TextOptions {
  /** A label of https://encoding.spec.whatwg.org/#names-and-labels, or several: `utf-8/windows-1252`. */
  encoding?: string;
  /** Words how the user names an encoding, as in "set encoding: utf-16le". Without it, only UTF-8 will do. */
  naming?: (encoding: string) => string;
}

/** Takes a file's bytes in order, then nothing at its end. Undefined where they are not valid. */
type Decode = (bytes?: Uint8Array) => string | undefined;

/**
 * What Node's decoders return for bytes that they have no character for, where they should fail: control codes, as for
 * the syllables that CP949 adds to EUC-KR, and private-use characters for Hong Kong's additions to Big5.
 */
const UNMAPPED: Record<string, RegExp> = { big5: /[\x80-\x9f\ue000-\uf8ff]/ };
const CONTROL_CODE = /[\x80-\x9f]/;
/** UTF-16 that is read as something else starts with a zero byte among its first, or with its mark reversed. */
const MISREAD_START = /^\ufffe|^.{0,3}\0/s;

/** The standard name of an encoding, or of several with `/` between; undefined if a label is unknown. */
export function parseEncoding(label: string): string | undefined {
  try {
    return label
      .split("/")
      .map((each) => new TextDecoder(each).encoding)
      .join("/");
  } catch {
    return undefined;
  }
}

/** The text, without a byte order mark. */
export function decodeText(bytes: Buffer, options: TextOptions = {}): string {
  const choice = new Choice(bytes, options);
  choice.take(bytes);
  const encoding = choice.end();
  const decode = strictDecoder(encoding);
  const text = decode(bytes);
  if (text !== undefined && decode() !== undefined) return text;
  const fault = new FaultFinder(encoding);
  fault.isIn(bytes);
  throw notValid(fault.line, bytes, encoding, options);
}

/** A file that must be UTF-8. */
export function readUtf8(path: string): string {
  const bytes = readFileSync(path);
  try {
    return decodeText(bytes);
  } catch (error) {
    throw (error as Pg2DeltaError).within(path);
  }
}

/** As `decodeText`, in pieces, for a file of any size. */
export async function* streamText(path: string, options: TextOptions = {}): AsyncGenerator<string> {
  const start = await readStart(path, 3);
  const choice = new Choice(start, options);
  if (choice.isOpen) for await (const chunk of readChunks(path)) if (!choice.take(chunk)) break;
  const encoding = choice.end();
  const decode = strictDecoder(encoding);
  const refuse = async (): Promise<never> => {
    const fault = new FaultFinder(encoding);
    for await (const chunk of readChunks(path)) if (fault.isIn(chunk)) break;
    throw notValid(fault.line, start, encoding, options);
  };
  for await (const chunk of readChunks(path)) yield decode(chunk) ?? (await refuse());
  yield decode() ?? (await refuse());
}

/**
 * Finds the first of the named encodings in which a whole file is valid. A code page takes any bytes, UTF-8 included,
 * so where one is named alone, a file that is also UTF-8 is refused until the user says which comes first.
 */
class Choice {
  readonly #named: string[];
  readonly #naming: TextOptions["naming"];
  /** Those tried ahead of the last one named, for as long as the file is valid in them. */
  readonly #rivals: Map<string, Decode>;
  #isAscii = true;

  constructor(start: Buffer, { encoding = "utf-8", naming }: TextOptions) {
    // A file that begins with UTF-8's byte order mark has named its own.
    this.#named = start.toString("hex", 0, 3) === "efbbbf" ? ["utf-8"] : encoding.split("/");
    this.#naming = naming;
    const rivals = this.#named.length > 1 ? this.#named.slice(0, -1) : this.#named[0] === "utf-8" ? [] : ["utf-8"];
    this.#rivals = new Map(rivals.map((name) => [name, strictDecoder(name)]));
  }

  get isOpen(): boolean {
    return this.#rivals.size > 0;
  }

  /** Takes the file's bytes in order, and says whether more can matter. */
  take(bytes?: Buffer): boolean {
    if (bytes) this.#isAscii &&= isAscii(bytes);
    for (const [name, decode] of this.#rivals) if (decode(bytes) === undefined) this.#rivals.delete(name);
    return this.isOpen;
  }

  end(): string {
    const last = this.#named[this.#named.length - 1];
    if (!this.take()) return last;
    if (this.#named.length > 1) return [...this.#rivals.keys()][0];
    if (this.#isAscii && !last.startsWith("utf-16")) return last;
    const naming = this.#naming ?? ((encoding) => `name ${encoding}`);
    throw badInput(
      `the text is valid UTF-8, and would read otherwise as ${last.toUpperCase()}`,
      `To read as UTF-8 each file that is valid in it, ${naming(`utf-8/${last}`)}. If this one is not UTF-8, ${naming(`${last}/utf-8`)}.`,
    );
  }
}

function strictDecoder(label: string): Decode {
  const decoder = new TextDecoder(label, { fatal: true });
  const unmapped = decoder.encoding.startsWith("utf-") ? undefined : (UNMAPPED[decoder.encoding] ?? CONTROL_CODE);
  let start = "";
  return (bytes) => {
    try {
      // Always as a stream: otherwise Node 20 reads Windows-1252 as Latin-1.
      const text = decoder.decode(bytes, { stream: bytes !== undefined });
      start = (start + text.slice(0, 4)).slice(0, 4);
      return MISREAD_START.test(start) || unmapped?.test(text) ? undefined : text;
    } catch {
      return undefined;
    }
  };
}

/** A decoder does not say where it failed, so this one is given the file again, a line at a time. */
class FaultFinder {
  line = 1;
  readonly #decode: Decode;
  #last = "";

  constructor(encoding: string) {
    this.#decode = strictDecoder(encoding);
  }

  isIn(bytes: Buffer): boolean {
    // In UTF-16LE, a line's end has a zero byte after it.
    for (const [piece] of bytes.toString("latin1").matchAll(/[^\r\n]*[\r\n]?\0?/g)) {
      const text = this.#decode(Buffer.from(piece, "latin1"));
      if (text === undefined) return true;
      if (text !== "\n" || this.#last !== "\r") this.line += text.match(/[\r\n]/g)?.length ?? 0;
      this.#last = text.at(-1) ?? this.#last;
    }
    return false;
  }
}

function notValid(line: number, start: Buffer, encoding: string, { naming }: TextOptions): Pg2DeltaError {
  const message = `line ${line} is not valid ${encoding.toUpperCase()}`;
  if (!naming) return badInput(message, "Save the file as UTF-8.");
  const mark = start.toString("hex", 0, 2);
  const wide = /^(fffe|..00)/.test(mark) ? "utf-16le" : /^(feff|00)/.test(mark) ? "utf-16be" : undefined;
  if (wide && wide !== encoding)
    return badInput(message, `If the file is UTF-16, which Excel calls Unicode text, ${naming(wide)}.`);
  const damaged = "If only that line is damaged, correct it.";
  if (mark === "efbb") return badInput(message, `The file's byte order mark says that it is UTF-8. ${damaged}`);
  if (encoding !== "utf-8")
    return badInput(message, `${damaged} Otherwise name the right encoding, or save the file as UTF-8.`);
  return badInput(
    message,
    `${damaged} If the whole file is in another encoding, name that: for Western European text from Windows or Excel, ${naming("windows-1252")}.`,
  );
}
