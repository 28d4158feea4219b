import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { download } from "../../src/io/http.js";

async function listen(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
    vi.unstubAllEnvs();
  });
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

const get = (url, options = {}) =>
  download(new URL(url), { pauses: [], failure: { message: "failed", remedy: "Retry." }, ...options }, ({ body }) =>
    text(body),
  );

test.each([
  [503, 3],
  [429, 3],
  [401, 1],
])("status %i is asked for %i times", async (status, expected) => {
  let requests = 0;
  const { url } = await listen((_, response) => response.writeHead(status).end(String(requests++)));
  await expect(get(url, { pauses: [0, 0] })).rejects.toMatchObject({ code: "DOWNLOAD_FAILED", remedy: "Retry." });
  expect(requests).toBe(expected);
});

test("silence before or inside the body ends the attempt", async () => {
  const { url } = await listen((request, response) => request.url === "/body" && response.write("a"));
  const silent = (path) => expect(get(url + path, { silenceLimit: 50 })).rejects.toThrow("failed: no answer for 50 ms");
  await Promise.all([silent("/headers"), silent("/body")]);
});

test("the proxy variables choose the route", async () => {
  const site = await listen((_, response) => response.end("direct"));
  const proxy = await listen((request, response) => response.end(`proxied ${request.url}`));
  const tunnels = [];
  proxy.server.on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
  });
  vi.stubEnv("HTTPS_PROXY", proxy.url);
  expect(await get(site.url)).toBe("direct");
  await expect(get(site.url.replace("http", "https"))).rejects.toThrow(/Proxy response \(502\)/);
  expect(tunnels).toEqual([new URL(site.url).host]);
  vi.stubEnv("HTTP_PROXY", proxy.url);
  expect(await get(`${site.url}/a`)).toBe(`proxied ${site.url}/a`);
  vi.stubEnv("NO_PROXY", "127.0.0.1");
  expect(await get(site.url)).toBe("direct");
});
