const QUOTE = 0x27;
const DOUBLE_QUOTE = 0x22;
const SPACE = 0x20;

/**
 * Walks one message of test_decoding. Values and names may hold anything, text that imitates a message included,
 * so it never searches ahead. A value that is not wanted is stepped over without becoming a string.
 */
export class Tokeniser {
  readonly #data: Buffer;
  #at = 0;
  /** Where the first value of the message starts, if it has been read and kept. */
  firstValueAt: number | undefined;
  #values = 0;

  constructor(data: Buffer) {
    this.#data = data;
  }

  get done(): boolean {
    return this.#at >= this.#data.length;
  }

  /** Steps over `text`, which is ASCII, if it comes next. */
  accept(text: string): boolean {
    for (let i = 0; i < text.length; i++) if (this.#data[this.#at + i] !== text.charCodeAt(i)) return false;
    this.#at += text.length;
    return true;
  }

  /** As `accept`, for any bytes. */
  acceptBytes(bytes: Uint8Array): boolean {
    const [data, at] = [this.#data, this.#at];
    // From the end, where messages differ soonest.
    for (let i = bytes.length - 1; i >= 0; i--) if (data[at + i] !== bytes[i]) return false;
    this.#at += bytes.length;
    return true;
  }

  expect(text: string): void {
    // The message itself may hold any table's data, so it stays out of the error.
    if (!this.accept(text)) throw new Error(`test_decoding's output lacks "${text}" at byte ${this.#at}`);
  }

  identifier(): string {
    const data = this.#data;
    if (data[this.#at] === DOUBLE_QUOTE) return this.#quoted(DOUBLE_QUOTE, true);
    let name = "";
    for (let byte = data[this.#at]; isBare(byte); byte = data[++this.#at]) name += String.fromCharCode(byte);
    return name;
  }

  type(): string {
    const start = this.#at;
    this.skipType();
    return this.#data.toString("utf8", start + 1, this.#at - 2);
  }

  /** Steps over `[type]:`. A type may end in `[]`, and its quoted name may hold `]:`. */
  skipType(): void {
    this.expect("[");
    while (!this.accept("]:")) {
      if (this.done) this.expect("]:");
      if (this.#data[this.#at] === DOUBLE_QUOTE) this.#quoted(DOUBLE_QUOTE, false);
      else this.#at++;
    }
  }

  /** Undefined for an unchanged TOASTed value, and for any value unless `keep`. */
  value(keep: boolean): string | null | undefined {
    if (this.#values++ === 0 && keep) this.firstValueAt = this.#at;
    if (this.accept("B'")) this.#at--;
    if (this.#data[this.#at] === QUOTE) {
      const text = this.#quoted(QUOTE, keep);
      return keep ? text : undefined;
    }
    let word = "";
    for (; !this.done && this.#data[this.#at] !== SPACE; this.#at++)
      if (keep) word += String.fromCharCode(this.#data[this.#at]);
    return word === "null" ? null : !keep || word === "unchanged-toast-datum" ? undefined : word;
  }

  #quoted(quote: number, keep: boolean): string {
    const start = this.#at + 1;
    let end = this.#data.indexOf(quote, start);
    while (end >= 0 && this.#data[end + 1] === quote) end = this.#data.indexOf(quote, end + 2);
    if (end < 0) throw new Error(`test_decoding's output has an open quote at byte ${this.#at}`);
    this.#at = end + 1;
    const mark = String.fromCharCode(quote);
    return keep ? this.#data.toString("utf8", start, end).replaceAll(mark + mark, mark) : "";
  }
}

/** Postgres leaves a name unquoted only if it is all of a-z, 0-9 and _. */
function isBare(byte: number): boolean {
  return (byte >= 0x61 && byte <= 0x7a) || (byte >= 0x30 && byte <= 0x39) || byte === 0x5f;
}
