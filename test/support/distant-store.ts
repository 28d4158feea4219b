import { once } from "node:events";
import { createServer, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { startMinio } from "./minio.js";

/**
 * MinIO behind a loopback proxy that delays each request. `costOf(work)` counts the HTTP requests of `work`, and its
 * `roundTrips`: the longest chain of them of which each began after the one before had ended.
 */
export async function startDistantStore(latencyMs) {
  const minio = await startMinio();
  onTestFinished(minio.stop);
  let cost: { requests: string[]; roundTrips: number } | undefined;
  const proxy = createServer(async (from, to) => {
    const counted = cost;
    const depth = (counted?.roundTrips ?? 0) + 1;
    counted?.requests.push(`${from.method} ${from.url} ${from.headers.range ?? ""}`);
    if (counted) await sleep(latencyMs);
    const upstream = request(minio.endpoint + from.url, { method: from.method, headers: from.headers }, (answer) => {
      if (counted) counted.roundTrips = Math.max(counted.roundTrips, depth);
      answer.pipe(to.writeHead(answer.statusCode, answer.headers));
    });
    from.pipe(upstream.on("error", () => to.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  return {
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
}
