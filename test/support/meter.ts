import { setTimeout as sleep } from "node:timers/promises";

/**
 * Counts what an object store would be asked. `roundTrips` is the longest chain of requests of which each began after
 * the one before had ended; `latencyMs` keeps requests that were sent together from being counted as a chain.
 */
export function metered(storage, { latencyMs = 0 } = {}) {
  const cost = { requests: [], roundTrips: 0, bytesRead: 0, dataBytesRead: 0, fetchedTwice: [], created: [] };
  const ranges = new Map();

  async function request(method, path, work) {
    const depth = cost.roundTrips + 1;
    cost.requests.push(`${method} ${path}`);
    if (latencyMs > 0) await sleep(latencyMs);
    const result = await work();
    cost.roundTrips = Math.max(cost.roundTrips, depth);
    return result;
  }

  function noteRead(path, start, length) {
    cost.bytesRead += length;
    if (path.endsWith(".zstd.parquet")) cost.dataBytesRead += length;
    const earlier = ranges.get(path) ?? [];
    if (earlier.some(([from, to]) => from < start + length && start < to)) cost.fetchedTwice.push(path);
    ranges.set(path, [...earlier, [start, start + length]]);
  }

  const wrap = (inner, prefix) => {
    const simply =
      (method) =>
      (path, ...rest) =>
        request(method, prefix + (path ?? ""), () => inner[method](path, ...rest));
    return {
      location: inner.location,
      at: (folder) => wrap(inner.at(folder), `${prefix}${folder}/`),
      stat: simply("stat"),
      folders: simply("folders"),
      put: simply("put"),
      putIfAbsent: simply("putIfAbsent"),
      delete: simply("delete"),
      async read(path, range) {
        const bytes = await simply("read")(path, range);
        if (bytes) noteRead(prefix + path, range?.start ?? 0, bytes.length);
        return bytes;
      },
      async *list(folder, options) {
        yield* await request("list", prefix + folder, () => inner.list(folder, options));
      },
      create(path) {
        const file = inner.create(path);
        cost.created.push(prefix + path);
        return {
          write: (pieces) => file.write(pieces),
          close: () => request("upload", prefix + path, () => file.close()),
          abort: () => file.abort(),
        };
      },
    };
  };
  return { storage: wrap(storage, ""), cost };
}
