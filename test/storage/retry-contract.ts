import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { MINUTE, SECOND } from "../../src/units.js";
import { listed } from "./contract.js";

/** Makes each pause end at once, and gives what they add up to. The test's file must spy on node:timers/promises. */
function skipPauses() {
  const waited = { ms: 0 };
  vi.mocked(sleep).mockImplementation(async (ms) => {
    waited.ms += ms;
  });
  const random = vi.spyOn(Math, "random").mockReturnValue(0.5);
  onTestFinished(() => {
    vi.mocked(sleep).mockReset();
    random.mockRestore();
  });
  return waited;
}

/** How every object store meets faults. `start(fault, signal)` gives a storage on a server that shows `fault` each request. */
export function retryContract(start) {
  test("every kind of request outlasts a spell of throttling", async () => {
    skipPauses();
    let requests = 0;
    const { storage } = await start(({ fail }) => ++requests % 12 > 0 && fail(requests % 2 ? 503 : 429, "Busy"));
    expect(await storage.putIfAbsent("a", Buffer.from("x"))).toBe(true);
    const writer = storage.create("b");
    await writer.write([Buffer.from("whole")]);
    await writer.close();
    expect(String(await storage.read("b"))).toBe("whole");
    await storage.delete("a");
    expect(await storage.stat("a")).toBeUndefined();
    expect(await listed(storage, "empty")).toEqual([]);
  });

  test("throttling is named after a minute, a server that is down within seconds, and a refusal at once", async () => {
    const waited = skipPauses();
    let status = 403;
    const { storage, server } = await start(({ fail }) => fail(status, "Busy"));
    await expect(storage.read("f")).rejects.toThrow("(HTTP 403)");
    expect(waited.ms).toBe(0);

    status = 503;
    await expect(storage.read("f")).rejects.toMatchObject({
      exitCode: 1,
      message: expect.stringContaining("throttled"),
    });
    expect(waited.ms / MINUTE).toBeCloseTo(1, 1);

    waited.ms = 0;
    server.on("connection", (socket) => socket.destroy()).closeAllConnections();
    await expect(storage.read("f")).rejects.toMatchObject({ remedy: expect.stringContaining("Check the network") });
    expect(waited.ms).toBe(1.5 * SECOND);
  });

  test("a signal ends the wait for a store that throttles", async () => {
    const stop = new AbortController();
    let requests = 0;
    const { storage } = await start(({ fail }) => {
      if (++requests === 2) stop.abort();
      return fail(503, "Busy");
    }, stop.signal);
    await expect(storage.at("below").read("f")).rejects.toMatchObject({ code: "ABORTED" });
    expect(requests).toBe(2);
  });

  test("a download that breaks off is tried again", async () => {
    let gets = 0;
    const { storage } = await start(({ request, response }) => {
      if (request.method !== "GET" || gets++ > 0) return false;
      response.writeHead(200, { "content-length": 5, etag: "1" }).write("wh", () => response.socket.end());
      return true;
    });
    await storage.put("f", Buffer.from("whole"));
    expect(String(await storage.read("f"))).toBe("whole");
    expect(gets).toBe(2);
  });
}
