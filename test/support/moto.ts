import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { Glue } from "@aws-sdk/client-glue";
import { S3 } from "@aws-sdk/client-s3";
import { onTestFinished, vi } from "vitest";
import { freePort } from "./cluster.js";
import { s3Environment } from "./minio.js";

/** A throw-away moto on loopback, from PATH, for S3 and Glue. As `startMinio` does, it sets this process's variables. */
export async function startMoto() {
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const env = s3Environment(endpoint);
  Object.assign(process.env, env);
  const server = spawn("moto_server", ["-H", "127.0.0.1", "-p", String(port)], {
    stdio: "ignore",
    env: { ...env, PATH: process.env.PATH },
  });
  await once(server, "spawn");
  const exited = once(server, "exit");
  const s3 = new S3({ endpoint, forcePathStyle: true, maxAttempts: 1 });
  const stop = async () => {
    server.kill("SIGKILL");
    await exited;
  };
  await vi
    .waitFor(() => s3.createBucket({ Bucket: "lake" }), { timeout: 90_000, interval: 200 })
    .catch(async (error) => {
      await stop();
      throw error;
    });
  return { endpoint, s3, glue: new Glue({ endpoint }), stop };
}

/**
 * Stands in front of Glue, and lists each call. If `refuse(action, input)` gives the name of an exception, the call
 * fails with it; moto itself checks neither rights nor versions.
 */
export async function startGlueStub(target) {
  const stub = { endpoint: "", calls: [], refuse: async (_action, _input) => undefined };
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming);
    const [action, input] = [String(incoming.headers["x-amz-target"]).split(".")[1], JSON.parse(String(body))];
    stub.calls.push({ action, ...input });
    const __type = await stub.refuse(action, input);
    if (__type) return response.writeHead(400).end(JSON.stringify({ __type, message: "refused by the test" }));
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request(target, { method: "POST", headers: incoming.headers }, relay).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(stub, { endpoint: `http://127.0.0.1:${server.address().port}` });
}
