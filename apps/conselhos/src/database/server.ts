import { createServer } from "node:net";
import type { Invocation } from "./subprocess.js";

export type ClientName = "psql" | "pg_dump" | "pg_restore";

/** A Postgres server that belongs to one project. */
export interface PrivateServer {
  /** Where its files are, for messages. */
  location: string;
  /** Makes an empty cluster, unless an interrupted set-up already did. */
  create(): Promise<void>;
  isRunning(): Promise<boolean>;
  /** Refuses if the cluster is gone. May return before the server accepts connections. */
  start(port: number): Promise<void>;
  stop(): Promise<void>;
  /** Deletes the stopped cluster. */
  destroy(): Promise<void>;
  /** How to run a client program of the server's version, with its connection in the environment. */
  client(name: ClientName, terminal: boolean): Promise<Invocation>;
}

/** A loopback port that nothing listens on: `preferred`, if it is one. */
export function freePort(preferred = 0): Promise<number> {
  return new Promise((resolve, reject) => {
    const listener = createServer()
      .on("error", (error) => (preferred ? resolve(freePort()) : reject(error)))
      .listen(preferred, "127.0.0.1", () => {
        const { port } = listener.address() as { port: number };
        listener.close(() => resolve(port));
      });
  });
}
