// src/io is plumbing that knows nothing of the product: downloads, text, CSV, JSON, ZIP and months.
// This file is the HTTP download (https://www.rfc-editor.org/rfc/rfc9110), with retries, a silence limit and proxies.
import type { Dispatcher } from "undici";
import { aborted, hasCode, messageOf, Pg2DeltaError } from "../errors.js";
import { formatDuration, MINUTE, SECOND } from "../units.js";
import { retrying } from "./retry.js";

export interface RetryOptions {
  /** The pause before each retry, in milliseconds. A server's `Retry-After` replaces it, up to a minute. */
  pauses: number[];
  /** The DOWNLOAD_FAILED error of the last attempt: `message` is followed by the reason. */
  failure: { message: string; remedy: string };
  signal?: AbortSignal;
  /** Told of each retry, as in "the server answered 503; trying again in 1 s". */
  onRetry?: (notice: string) => void;
}

export interface DownloadOptions extends RetryOptions {
  method?: "GET" | "HEAD";
  headers?: Record<string, string>;
  /** How long the server may stay silent, in milliseconds. A slow download that keeps moving has no limit. */
  silenceLimit?: number;
  /** Statuses other than 200 that the caller handles itself. */
  accept?: number[];
}

export interface Reply {
  status: number;
  headers: { get(name: string): string | null };
  body: AsyncIterable<Uint8Array> | Uint8Array[];
  /** How many bytes `body` should have, if the server says. */
  length?: number;
}

class StatusError extends Error {
  readonly permanent: boolean;
  readonly retryAfter: number | undefined;

  constructor(status: number, statusText: string, retryAfter: string | null) {
    super(`the server answered ${status} ${statusText}`.trim());
    this.permanent = status >= 400 && status < 500 && status !== 408 && status !== 429;
    this.retryAfter = /^\d+$/.test(retryAfter ?? "") ? Number(retryAfter) * SECOND : undefined;
  }
}

/** Requests `url` and hands the reply to `consume`. Both start over on any failure that may pass. */
export async function download<T>(
  url: URL,
  options: DownloadOptions,
  consume: (reply: Reply) => Promise<T>,
): Promise<T> {
  const { method, signal, silenceLimit = MINUTE, accept = [] } = options;
  const { fetch } = await import("undici");
  return withRetries(options, async () => {
    const dispatcher = await createDispatcher(silenceLimit);
    try {
      const response = await fetch(withoutLogin(url), {
        method,
        headers: { ...options.headers, ...basicAuthorization(url) },
        signal,
        dispatcher,
      });
      const { status, statusText, headers, body } = response;
      if (status !== 200 && !accept.includes(status)) {
        throw new StatusError(status, statusText, headers.get("retry-after"));
      }
      const encoded = (headers.get("content-encoding") ?? "identity") !== "identity";
      const length = encoded || !headers.has("content-length") ? undefined : Number(headers.get("content-length"));
      return await consume({ status, headers, body: body ?? [], length });
    } catch (error) {
      const cause = unwrap(error);
      const silent = /^(Headers|Body)TimeoutError$/.test((cause as Error).name);
      throw silent ? new Error(`no answer for ${formatDuration(silenceLimit)}`, { cause }) : cause;
    } finally {
      await dispatcher.destroy();
    }
  });
}

/** Repeats `attempt` after each pause. A STORAGE_ERROR is our own disk's, so it is passed on at once. */
export async function withRetries<T>(options: RetryOptions, attempt: () => Promise<T>): Promise<T> {
  const { pauses, failure, signal, onRetry } = options;
  const pauseAfter = (error: Error, failures: number): number | undefined => {
    const status = error instanceof StatusError ? error : undefined;
    if (signal?.aborted || hasCode(error, "STORAGE_ERROR") || status?.permanent || failures > pauses.length) return;
    const pause = Math.min(MINUTE, status?.retryAfter ?? pauses[failures - 1]);
    onRetry?.(`${messageOf(error)}; trying again in ${formatDuration(pause)}`);
    return pause;
  };
  try {
    signal?.throwIfAborted();
    return await retrying(attempt, pauseAfter, signal);
  } catch (cause) {
    if (signal?.aborted) throw aborted();
    if (hasCode(cause, "STORAGE_ERROR")) throw cause;
    const message = `${failure.message}: ${messageOf(cause)}`;
    throw new Pg2DeltaError("DOWNLOAD_FAILED", message, { remedy: failure.remedy, cause });
  }
}

/** fetch wraps the network's error in ones that say only "fetch failed", "terminated" or "cancelled". */
function unwrap(error: unknown): unknown {
  return (error instanceof TypeError || error instanceof DOMException) && error.cause ? unwrap(error.cause) : error;
}

export function withoutLogin(url: URL): string {
  return `${url.origin}${url.pathname}${url.search}`;
}

function basicAuthorization({ username, password }: URL): Record<string, string> {
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`));
  return username ? { authorization: `Basic ${login.toString("base64")}` } : {};
}

/** Follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY. undici 6's own EnvHttpProxyAgent prints a warning on every run. */
async function createDispatcher(silenceLimit: number): Promise<Dispatcher> {
  const { Agent, Pool, ProxyAgent } = await import("undici");
  const { getProxyForUrl } = await import("proxy-from-env");
  const pool = (origin: string | URL, options: object): Dispatcher =>
    new Pool(origin, { ...options, headersTimeout: silenceLimit, bodyTimeout: silenceLimit });
  return new Agent({
    // Asked for each origin, since a redirect can lead to a host that takes another route.
    factory(origin, options) {
      const uri = getProxyForUrl(String(origin));
      return uri
        ? new ProxyAgent({ uri, proxyTunnel: false, factory: pool, clientFactory: pool })
        : pool(origin, options);
    },
  });
}
