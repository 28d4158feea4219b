/** The way to the WebAssembly loops of kernel/, which work in a memory of their own. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { endianness } from "node:os";
import { join } from "node:path";
import type { Column } from "./column.js";

/** Node has it, but its types come only with the browser's. */
declare const WebAssembly: {
  Module: new (code: Uint8Array) => object;
  Instance: new (module: object, imports?: object) => { exports: unknown };
};

type Loop = (...parameters: (number | bigint)[]) => number;

export type Loops = Record<
  | `decode${"Booleans" | "Bytes" | "Decimals" | "Int32s" | "Int64s"}`
  | `${"bytes" | "int32" | "int64"}Extremes`
  | "checksums"
  | "groupRows"
  | "numberCells"
  | "packBits"
  | "unpackBits",
  Loop
>;

/** The wasm module of xxhash-wasm, whose memory the kernel shares, so that it hashes rows where it encodes them. */
interface Xxhash {
  mem: { buffer: ArrayBuffer; grow(pages: number): void };
  init64(state: number, seed: bigint): void;
  update64(state: number, start: number, length: number): void;
  digest64(state: number): bigint;
}

const PAGE_BYTES = 2 ** 16;
/** The loops move eight bytes at a time, and so may go this far past the end. */
const SLACK_BYTES = 8;
/** Its memory cannot shrink, so a kernel that has grown past this is replaced. */
const MOST_KEPT_BYTES = 16 * 2 ** 20;

let modules: { xxhash: object; kernel: object } | undefined;
let current: Kernel | undefined;

/** The kernel, with all of its memory free. What is put there lasts until the next call, so never across an `await`. */
export function emptyKernel(): Kernel {
  if (!current || current.memory.length > MOST_KEPT_BYTES) current = new Kernel();
  current.used = 0;
  return current;
}

export class Kernel {
  readonly loops: Loops;
  readonly xxhash: Xxhash;
  /** `allocate` may replace it. */
  memory: Buffer;
  used = 0;

  constructor() {
    if (endianness() !== "LE") throw new Error("pg2delta needs a little-endian processor");
    const compile = (file: string): object => new WebAssembly.Module(readFileSync(file));
    modules ??= {
      xxhash: compile(join(createRequire(import.meta.url).resolve("xxhash-wasm"), "../../workerd/xxhash.wasm")),
      kernel: compile(createRequire(import.meta.url).resolve("#kernel")),
    };
    this.xxhash = new WebAssembly.Instance(modules.xxhash).exports as Xxhash;
    const imports = { env: { memory: this.xxhash.mem }, checksums: this.xxhash };
    this.loops = new WebAssembly.Instance(modules.kernel, imports).exports as Loops;
    this.memory = Buffer.from(this.xxhash.mem.buffer);
  }

  /** Returns the address, which is a multiple of eight. */
  allocate(bytes: number): number {
    const at = this.used;
    this.used += 8 * Math.ceil(bytes / 8) + SLACK_BYTES;
    if (this.used > this.memory.length) {
      // By a megabyte at least, since each growth has a cost of its own.
      this.xxhash.mem.grow(Math.max(16, Math.ceil((this.used - this.memory.length) / PAGE_BYTES)));
      this.memory = Buffer.from(this.xxhash.mem.buffer);
    }
    return at;
  }

  put(values: Uint8Array | Uint32Array): number {
    const at = this.allocate(values.byteLength);
    if (values instanceof Uint8Array) this.memory.set(values, at);
    else this.words(at, values.length).set(values);
    return at;
  }

  /** Returns the two addresses by which the loops know a column. */
  putColumn({ data, offsets }: Column): [cells: number, offsets: number] {
    return [this.put(data) - offsets[0], this.put(offsets)];
  }

  /** A view, which `allocate` may empty. */
  words(at: number, count: number): Uint32Array {
    return new Uint32Array(this.memory.buffer, at, count);
  }

  /** A copy. */
  bytes(at: number, length: number): Buffer {
    return Buffer.from(this.memory.subarray(at, at + length));
  }
}
