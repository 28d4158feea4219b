import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Alert } from "../report.js";

export interface Address {
  /** Loopback by default. */
  host?: string;
  port: number;
}

/** The body of /healthz. It leaves out messages, which may quote a row. */
export interface Health {
  status: "starting" | "ok" | "failing" | "stalled";
  last_run: string | null;
  alerts: Pick<Alert, "kind" | "subject">[];
}

/** Both answer from memory, so a request costs Postgres and the lake nothing. */
export interface Endpoints {
  metrics(): string;
  health(): Health;
}

export async function serve(
  { host = "127.0.0.1", port }: Address,
  endpoints: Endpoints,
): Promise<{ url: string; close(): Promise<void> }> {
  const server = createServer((request, response) => {
    const [code, type, body] = answer(endpoints, request.method, request.url?.split("?")[0]);
    response.writeHead(code, { "content-type": type, "cache-control": "no-store", allow: "GET, HEAD" }).end(body);
  });
  await once(server.listen(port, host), "listening").catch((cause) => {
    throw new Pg2DeltaError("USAGE", `cannot listen on ${host}:${port}: ${messageOf(cause)}`, {
      remedy: "Choose a free port, and an address of this machine.",
      cause,
    });
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    close: async () => {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

function answer(endpoints: Endpoints, method?: string, path?: string): [code: number, type: string, body: string] {
  if (method !== "GET" && method !== "HEAD") return [405, "text/plain", "Use GET.\n"];
  if (path === "/metrics") return [200, "text/plain; version=0.0.4; charset=utf-8", endpoints.metrics()];
  if (path !== "/healthz") return [404, "text/plain", "There are /metrics and /healthz.\n"];
  const health = endpoints.health();
  return [
    ["failing", "stalled"].includes(health.status) ? 503 : 200,
    "application/json",
    `${JSON.stringify(health)}\n`,
  ];
}
