// load/fetch decides which files to check, and copies the changed ones to local disk.
// A change is found by HTTP's validators: https://www.rfc-editor.org/rfc/rfc9110#section-8.8
import { createHash } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { open, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { readChunks } from "../../io/chunks.js";
import { download, type Reply, withoutLogin, withRetries } from "../../io/http.js";
import type { Month } from "../../io/months.js";
import type { Runtime } from "../../runtime.js";
import { SECOND } from "../../units.js";
import { fillPattern } from "./schedule.js";

/** What a server says of a file without sending it. */
export interface Validators {
  etag: string | null;
  modifiedAt: Date | null;
  bytes: number | null;
}

/** A whole file on local disk, with the validators that came with that very body. */
export interface Download extends Validators {
  path: string;
  bytes: number;
  sha256: string;
}

interface Offer extends Validators {
  /** A chunk may be valid only until the next. */
  body: AsyncIterable<Uint8Array> | Uint8Array[];
}

const NOT_PUBLISHED = [403, 404];
const HEAD_UNSUPPORTED = [405, 501];

// Uncompressed, so that the length and the ETag are those of the file itself.
const HEADERS = { "accept-encoding": "identity", "user-agent": "pg2delta" };

export function sameVersion(known: Validators, offered: Validators): boolean {
  if (offered.etag) return offered.etag === known.etag;
  const time = offered.modifiedAt?.getTime();
  return time !== undefined && time === known.modifiedAt?.getTime() && offered.bytes === known.bytes;
}

/** One month's file, on a web server or on disk. Both methods return undefined when it is not published. */
export class PublishedFile {
  /** The address without its secrets, fit to print and to store. */
  readonly label: string;
  /** Whether the server answered 403, which S3 does for a missing file, and any server for an expired token. */
  denied = false;
  readonly #address: URL | string;
  readonly #retries: number;
  readonly #runtime: Runtime;

  constructor(series: { url: string; retries: number }, month: Month, folder: string, runtime: Runtime) {
    const address = fillPattern(series.url, month);
    this.#address = /^https?:\/\//i.test(address) ? new URL(address) : resolve(folder, address);
    this.#retries = series.retries;
    this.#runtime = runtime;
    this.label =
      typeof this.#address === "string"
        ? address
        : withoutLogin(this.#address).replace(/([?&][\w-]*(?:key|token|sig|secret|pass|auth)[\w-]*=)[^&]*/gi, "$1***");
  }

  head(): Promise<Validators | undefined> {
    return this.#request("HEAD", async (offer) => offer);
  }

  /** `announced` is what HEAD said: it exposes a cut body that came with no length of its own. */
  download(path: string, announced: Validators): Promise<Download | undefined> {
    return this.#request("GET", async ({ body, ...validators }) => {
      const expected =
        validators.bytes ??
        (sameVersion(announced, { ...validators, bytes: announced.bytes }) ? announced.bytes : null);
      const progress = { task: this.label, unit: "bytes", total: expected ?? undefined } as const;
      const hash = createHash("sha256");
      const file = await open(path, "w").catch(cannotKeepCopy);
      let bytes = 0;
      try {
        for await (const chunk of body) {
          hash.update(chunk);
          await file.writeFile(chunk).catch(cannotKeepCopy);
          bytes += chunk.length;
          this.#runtime.onProgress?.({ ...progress, done: bytes });
        }
      } finally {
        this.#runtime.onProgress?.({ ...progress, done: bytes, finished: true });
        await file.close();
      }
      if (expected !== null && bytes !== expected) throw new Error(`received ${bytes} of ${expected} bytes`);
      return { ...validators, path, bytes, sha256: hash.digest("hex") };
    });
  }

  #request<T>(method: "GET" | "HEAD", use: (offer: Offer) => Promise<T>): Promise<T | undefined> {
    const { signal, logger } = this.#runtime;
    const address = this.#address;
    const retry = {
      pauses: Array.from({ length: this.#retries }, (_, index) => (SECOND / 2) * 2 ** index),
      failure: {
        message: "cannot fetch it",
        remedy: "What was loaded before is untouched. Check the address, or run again later.",
      },
      signal,
      onRetry: (notice: string) => logger?.info(`${this.label}: ${notice}`),
    };
    if (typeof address === "string") {
      return withRetries(retry, () => offerOnDisk(address, signal).then((offer) => offer && use(offer)));
    }
    const accept = method === "HEAD" ? [...NOT_PUBLISHED, ...HEAD_UNSUPPORTED] : NOT_PUBLISHED;
    return download(address, { ...retry, method, headers: HEADERS, accept }, async (reply) => {
      this.denied = reply.status === 403;
      return NOT_PUBLISHED.includes(reply.status) ? undefined : use(offerOf(reply));
    });
  }
}

function offerOf({ status, headers, length, body }: Reply): Offer {
  if (HEAD_UNSUPPORTED.includes(status)) return { etag: null, modifiedAt: null, bytes: null, body: [] };
  const modified = Date.parse(headers.get("last-modified") ?? "");
  const modifiedAt = Number.isNaN(modified) ? null : new Date(modified);
  return { etag: headers.get("etag"), modifiedAt, bytes: length ?? null, body };
}

async function offerOnDisk(path: string, signal?: AbortSignal): Promise<Offer | undefined> {
  // Unlike the time of modification, the time of change cannot be set back by a copy or an unzip.
  const tag = ({ size, mtimeNs, ctimeNs }: BigIntStats): string => `${size}-${mtimeNs}-${ctimeNs}`;
  const before = await stat(path, { bigint: true }).catch((error) => {
    if (error.code !== "ENOENT") throw error;
  });
  if (!before) return undefined;
  const etag = tag(before);
  async function* body(): AsyncGenerator<Uint8Array> {
    for await (const chunk of readChunks(path)) {
      signal?.throwIfAborted();
      yield chunk;
    }
    if (tag(await stat(path, { bigint: true })) !== etag) throw new Error("it changed while it was being read");
  }
  return { etag, modifiedAt: before.mtime, bytes: Number(before.size), body: body() };
}

export function cannotKeepCopy(cause: unknown): never {
  throw new Pg2DeltaError("STORAGE_ERROR", `cannot keep a temporary copy: ${messageOf(cause)}`, {
    remedy: "Free some space, or point TMPDIR at a folder with room for one file, unpacked.",
    cause,
  });
}
