import { createHash } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { open, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { aborted, messageOf, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import { formatDuration, MINUTE, SECOND } from "../../units.js";
import { readChunks } from "../formats/chunks.js";
import { fillPattern, type Month } from "./months.js";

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

interface Reply extends Validators {
  /** A chunk may be valid only until the next. */
  body: AsyncIterable<Uint8Array> | Uint8Array[];
}

const SILENCE_LIMIT = MINUTE;

export function sameVersion(known: Validators, offered: Validators): boolean {
  if (offered.etag) return offered.etag === known.etag;
  const time = offered.modifiedAt?.getTime();
  return time !== undefined && time === known.modifiedAt?.getTime() && offered.bytes === known.bytes;
}

/** One month's file, on a web server or on disk. Both methods return undefined when it is not published. */
export class PublishedFile {
  /** The address without its secrets, fit to print and to store. */
  readonly label: string;
  readonly #address: URL | string;
  readonly #retries: number;
  readonly #runtime: Runtime;

  constructor(source: { url: string; retries: number }, month: Month, folder: string, runtime: Runtime) {
    const address = fillPattern(source.url, month);
    this.#address = /^https?:\/\//i.test(address) ? new URL(address) : resolve(folder, address);
    this.#retries = source.retries;
    this.#runtime = runtime;
    this.label =
      typeof this.#address === "string"
        ? address
        : withoutLogin(this.#address).replace(/([?&][\w-]*(?:key|token|sig|secret|pass|auth)[\w-]*=)[^&]*/gi, "$1***");
  }

  head(): Promise<Validators | undefined> {
    return this.#request("HEAD", async (reply) => reply);
  }

  /** `announced` is what HEAD said: it exposes a cut body that came with no length of its own. */
  download(path: string, announced: Validators): Promise<Download | undefined> {
    return this.#request("GET", async ({ body, ...validators }, alive) => {
      const expected =
        validators.bytes ??
        (sameVersion(announced, { ...validators, bytes: announced.bytes }) ? announced.bytes : null);
      const progress = { task: this.label, unit: "bytes", total: expected ?? undefined } as const;
      const hash = createHash("sha256");
      const file = await open(path, "w").catch(cannotSpool);
      let bytes = 0;
      try {
        for await (const chunk of body) {
          alive();
          hash.update(chunk);
          await file.writeFile(chunk).catch(cannotSpool);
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

  async #request<T>(method: string, use: (reply: Reply, alive: () => void) => Promise<T>): Promise<T | undefined> {
    const { signal, logger } = this.#runtime;
    const address = this.#address;
    for (let attempt = 0; ; attempt++) {
      if (signal?.aborted) throw aborted();
      const request = new AbortController();
      const stop = (): void => request.abort(new Error(`no answer for ${formatDuration(SILENCE_LIMIT)}`));
      const silence = setTimeout(stop, SILENCE_LIMIT);
      signal?.addEventListener("abort", stop);
      let cause: unknown;
      try {
        const reply = await (typeof address === "string"
          ? askDisk(address, request.signal)
          : askServer(address, method, request.signal));
        return reply && (await use(reply, () => silence.refresh()));
      } catch (error) {
        cause = error;
      } finally {
        clearTimeout(silence);
        signal?.removeEventListener("abort", stop);
        request.abort();
      }
      if (signal?.aborted) throw aborted();
      if (cause instanceof Pg2DeltaError) throw cause;
      const why = messageOf((cause as Error).cause ?? cause);
      if (attempt >= this.#retries) {
        throw new Pg2DeltaError("DOWNLOAD_FAILED", `cannot fetch it: ${why}`, {
          remedy: "What was loaded before is untouched. Check the address, or run again later.",
          cause,
        });
      }
      const pause = Math.min(MINUTE, (cause as Partial<Refusal>).retryAfter ?? (SECOND / 2) * 2 ** attempt);
      logger?.info(`${this.label}: ${why}; trying again in ${formatDuration(pause)}`);
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
  }
}

class Refusal extends Error {
  readonly retryAfter: number | undefined;

  constructor({ status, statusText, headers }: Response) {
    super(`the server answered ${status} ${statusText}`.trim());
    const seconds = headers.get("retry-after") ?? "";
    this.retryAfter = /^\d+$/.test(seconds) ? Number(seconds) * SECOND : undefined;
  }
}

function withoutLogin(url: URL): string {
  return `${url.origin}${url.pathname}${url.search}`;
}

async function askServer(url: URL, method: string, signal: AbortSignal): Promise<Reply | undefined> {
  // Uncompressed, so that the length and the ETag are those of the file itself.
  const headers: Record<string, string> = { "accept-encoding": "identity", "user-agent": "pg2delta" };
  if (url.username) {
    const login = decodeURIComponent(`${url.username}:${url.password}`);
    headers.authorization = `Basic ${Buffer.from(login).toString("base64")}`;
  }
  const response = await fetch(withoutLogin(url), { method, headers, signal });
  if ([403, 404].includes(response.status)) return undefined;
  const lacksHead = method === "HEAD" && [405, 501].includes(response.status);
  if (lacksHead) return { etag: null, modifiedAt: null, bytes: null, body: [] };
  if (response.status !== 200) throw new Refusal(response);
  const modified = Date.parse(response.headers.get("last-modified") ?? "");
  const encoded = (response.headers.get("content-encoding") ?? "identity") !== "identity";
  const length = response.headers.get("content-length");
  return {
    etag: response.headers.get("etag"),
    modifiedAt: Number.isNaN(modified) ? null : new Date(modified),
    bytes: length === null || encoded ? null : Number(length),
    body: response.body ?? [],
  };
}

async function askDisk(path: string, signal: AbortSignal): Promise<Reply | undefined> {
  // Unlike the time of modification, the time of change cannot be set back by a copy or an unzip.
  const tag = ({ size, mtimeNs, ctimeNs }: BigIntStats): string => `${size}-${mtimeNs}-${ctimeNs}`;
  const before = await stat(path, { bigint: true }).catch((error) => {
    if (error.code !== "ENOENT") throw error;
  });
  if (!before) return undefined;
  const etag = tag(before);
  async function* body(): AsyncGenerator<Uint8Array> {
    for await (const chunk of readChunks(path)) {
      signal.throwIfAborted();
      yield chunk;
    }
    if (tag(await stat(path, { bigint: true })) !== etag) throw new Error("it changed while it was being read");
  }
  return { etag, modifiedAt: before.mtime, bytes: Number(before.size), body: body() };
}

export function cannotSpool(cause: unknown): never {
  throw new Pg2DeltaError("STORAGE_ERROR", `cannot keep a temporary copy: ${messageOf(cause)}`, {
    remedy: "Free some space, or point TMPDIR at a folder with room for one month's file.",
    cause,
  });
}
