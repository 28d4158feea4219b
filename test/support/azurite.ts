import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ContainerClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { vi } from "vitest";
import { freePort } from "./cluster.js";

export const ACCOUNT = "pg2delta";

/**
 * A throw-away Azurite on loopback, from PATH, with the container `lake`. `env` ties the SDK and delta-rs to it, and
 * `location()` gives a new prefix each time. With `tls` it also takes tokens, and `certificate` is its own.
 */
export async function startAzurite({ tls = false } = {}) {
  const home = mkdtempSync(join(tmpdir(), "pg2delta-azurite-"));
  const [certificate, privateKey] = [join(home, "cert.pem"), join(home, "key.pem")];
  const port = await freePort();
  const flags =
    `--blobHost 127.0.0.1 --blobPort ${port} --silent --disableTelemetry --skipApiVersionCheck --inMemoryPersistence`.split(
      " ",
    );
  if (tls) {
    const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=azurite -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", [...request.split(" "), "-keyout", privateKey, "-out", certificate], { stdio: "ignore" });
    flags.push("--oauth", "basic", "--cert", certificate, "--key", privateKey);
  }
  const key = randomBytes(64).toString("base64");
  const endpoint = `${tls ? "https" : "http"}://127.0.0.1:${port}/${ACCOUNT}`;
  const server = spawn("azurite-blob", flags, {
    cwd: home,
    stdio: "ignore",
    env: { PATH: process.env.PATH, AZURITE_ACCOUNTS: `${ACCOUNT}:${key}` },
  });
  await once(server, "spawn");
  const exited = once(server, "exit");
  const stop = async () => {
    server.kill("SIGKILL");
    await exited;
    rmSync(home, { recursive: true, force: true });
  };
  const credential = new StorageSharedKeyCredential(ACCOUNT, key);
  const options = { retryOptions: { maxTries: 1 }, tlsOptions: tls ? { ca: readFileSync(certificate) } : undefined };
  const client = new ContainerClient(`${endpoint}/lake`, credential, options);
  await vi
    .waitFor(() => client.create(), { timeout: 90_000, interval: 200 })
    .catch(async (error) => {
      await stop();
      throw error;
    });
  const env = {
    AZURE_STORAGE_ENDPOINT: endpoint,
    AZURE_STORAGE_ACCOUNT_NAME: ACCOUNT,
    AZURE_STORAGE_ACCOUNT_KEY: key,
    AZURE_ALLOW_HTTP: "true",
    // If a test loses its key, the SDK must not go looking for a managed identity.
    AZURE_TOKEN_CREDENTIALS: "AzureCliCredential",
  };
  const location = (root = "az://lake") => `${root}/${randomBytes(5).toString("hex")}`;
  return { endpoint, key, certificate, env, client, location, stop };
}
