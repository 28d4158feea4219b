import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { startMinio } from "./minio.js";

const REFUSALS = { AccessDenied: 403, InternalError: 500, SlowDown: 503 };

/**
 * MinIO behind a loopback proxy that delays each request. `costOf(work)` counts the HTTP requests of `work`, and its
 * `roundTrips`: the longest chain of them of which each began after the one before had ended.
 *
 * `fault(request)` may name what befalls a request: an error of `REFUSALS`, or "no answer", which cuts the connection
 * after MinIO has done the work, or "half an answer".
 */
export async function startDistantStore(latencyMs = 0) {
  const minio = await startMinio();
  onTestFinished(minio.stop);
  let cost: { requests: string[]; roundTrips: number } | undefined;
  const proxy = createServer(async (from, to) => {
    const counted = cost;
    const depth = (counted?.roundTrips ?? 0) + 1;
    counted?.requests.push(`${from.method} ${from.url} ${from.headers.range ?? ""}`);
    if (counted) await sleep(latencyMs);
    const fault = store.fault(from);
    if (fault in REFUSALS) {
      const body = `<Error><Code>${fault}</Code><Message>injected fault</Message></Error>`;
      return from.resume().on("end", () => to.writeHead(REFUSALS[fault]).end(body));
    }
    const upstream = request(minio.endpoint + from.url, { method: from.method, headers: from.headers }, (answer) => {
      if (counted) counted.roundTrips = Math.max(counted.roundTrips, depth);
      to.writeHead(answer.statusCode, answer.headers);
      if (!fault) return answer.pipe(to);
      buffer(answer).then((body) => {
        if (fault === "no answer") to.destroy();
        else to.write(body.subarray(0, body.length >> 1), () => to.destroy());
      });
    });
    from.pipe(upstream.on("error", () => to.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  const store = {
    minio,
    fault: (_request) => undefined,
    /** For a pipeline's configuration. */
    settings: { lake: minio.location(), s3: { endpoint: `http://127.0.0.1:${proxy.address().port}` } },
    async costOf(work) {
      const counted = { requests: [], roundTrips: 0 };
      cost = counted;
      await work();
      cost = undefined;
      return counted;
    },
  };
  return store;
}
