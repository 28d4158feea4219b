import { setTimeout as sleep } from "node:timers/promises";
import { aborted, hasCode, messageOf, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import { formatDuration, MINUTE, SECOND } from "../../units.js";

export interface Patience {
  /** How long the site may stay silent, in milliseconds. A slow download that keeps moving has no limit. */
  timeout: number;
  /** The pause before each retry, in milliseconds. */
  pauses: number[];
}

export const DEFAULT_PATIENCE: Patience = { timeout: MINUTE, pauses: [SECOND, 4 * SECOND, 15 * SECOND] };

export interface Body {
  chunks: AsyncIterable<Uint8Array>;
  length?: number;
}

// The site answers 403 to a request with no Accept header.
const HEADERS = { accept: "text/html,application/zip,*/*", "user-agent": "Mozilla/5.0 (compatible; pg2delta)" };

/** Gets `url` and hands its body to `consume`, starting over on any failure that may pass. */
export async function get<T>(
  url: URL,
  { timeout, pauses }: Patience,
  { signal, logger }: Runtime,
  consume: (body: Body) => Promise<T>,
): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    signal?.throwIfAborted();
    const cut = new AbortController();
    const stop = (): void => cut.abort(new Error(`no answer for ${formatDuration(timeout)}`));
    const silence = setTimeout(stop, timeout);
    signal?.addEventListener("abort", stop);
    let lasting = false;
    let pause = pauses[attempt];
    try {
      const { ok, status, body, headers } = await fetch(url, { headers: HEADERS, signal: cut.signal });
      lasting = !ok && status < 500 && status !== 408 && status !== 429;
      pause = Math.max(pause, Math.min(MINUTE, Number(headers.get("retry-after")) * SECOND || 0));
      if (!ok || !body) throw new Error(`the site answered ${status}`);
      return await consume({
        chunks: watched(body, silence),
        length: Number(headers.get("content-length")) || undefined,
      });
    } catch (cause) {
      if (signal?.aborted) throw aborted();
      if (hasCode(cause, "STORAGE_ERROR")) throw cause;
      // fetch wraps the network's error in one that says only "fetch failed" or "terminated".
      const why = messageOf(cause instanceof TypeError ? (cause.cause ?? cause) : cause);
      const failure = `cannot download ${url.href}: ${why}`;
      if (lasting || attempt === pauses.length) {
        const remedy = "Run again later; what has arrived is kept. If the page has moved, set CONSELHOS_DOU_URL.";
        throw new Pg2DeltaError("DOWNLOAD_FAILED", failure, { remedy, cause });
      }
      logger?.warn(`${failure}; trying again in ${formatDuration(pause)}`);
    } finally {
      clearTimeout(silence);
      signal?.removeEventListener("abort", stop);
      cut.abort();
    }
    await sleep(pause, undefined, { signal });
  }
}

async function* watched(chunks: AsyncIterable<Uint8Array>, silence: NodeJS.Timeout): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    silence.refresh();
    yield chunk;
  }
}
