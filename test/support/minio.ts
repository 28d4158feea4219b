import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { vi } from "vitest";
import { freePort } from "./cluster.js";

/** The variables that tie the AWS SDK, and delta-rs, to one server and keep them from looking anywhere else. */
export function s3Environment(endpoint, secret = "secret") {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "pg2delta",
    AWS_SECRET_ACCESS_KEY: secret,
    AWS_ALLOW_HTTP: "true",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  };
}

/**
 * A throw-away MinIO on loopback, from PATH. `env` is also put in this process's environment, which children inherit;
 * `location()` gives a new s3:// prefix each time.
 */
export async function startMinio() {
  const home = mkdtempSync(join(tmpdir(), "pg2delta-minio-"));
  const address = `127.0.0.1:${await freePort()}`;
  const endpoint = `http://${address}`;
  const env = s3Environment(endpoint, randomBytes(12).toString("hex"));
  Object.assign(process.env, env);
  const server = spawn("minio", ["server", "--quiet", "--address", address, join(home, "data")], {
    stdio: "ignore",
    env: {
      PATH: process.env.PATH,
      HOME: home,
      MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
    },
  });
  await once(server, "spawn");
  const exited = once(server, "exit");
  const client = new S3({ endpoint, forcePathStyle: true, maxAttempts: 1 });
  const stop = async () => {
    client.destroy();
    server.kill("SIGKILL");
    await exited;
    rmSync(home, { recursive: true, force: true });
  };
  const bucket = "lake";
  await vi
    .waitFor(() => client.createBucket({ Bucket: bucket }), { timeout: 60_000, interval: 100 })
    .catch(async (error) => {
      await stop();
      throw error;
    });
  const location = () => `s3://${bucket}/${randomBytes(5).toString("hex")}`;
  return { endpoint, env, client, bucket, location, stop };
}
