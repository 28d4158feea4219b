/** Encryption and salts for what must be stored in the lake without being readable there. The key stays on this machine. */

import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { chmod, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { LocalStorage } from "../storage/local.js";
import type { Storage } from "../storage/storage.js";
import { machineFolder } from "./machine.js";

const CIPHER = "aes-256-gcm";
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16];

export async function encrypt(bytes: Buffer): Promise<Buffer> {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, await ensureKey(), nonce);
  return Buffer.concat([nonce, cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined if this machine lacks the key. */
export async function decrypt(stored: Buffer): Promise<Buffer | undefined> {
  try {
    const decipher = createDecipheriv(
      CIPHER,
      (await keyFolder().read("key")) as Buffer,
      stored.subarray(0, NONCE_BYTES),
    );
    decipher.setAuthTag(stored.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(stored.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}

/** A secret for one purpose, which tells nothing of the key or of any other. */
export async function secretFor(purpose: unknown): Promise<string> {
  return createHmac("sha256", await ensureKey())
    .update(JSON.stringify(purpose))
    .digest("hex")
    .slice(0, 32);
}

async function ensureKey(): Promise<Buffer> {
  const folder = keyFolder();
  const known = await folder.read("key");
  if (known) return known;
  await mkdir(folder.location, { recursive: true });
  await chmod(folder.location, 0o700);
  await folder.putIfAbsent("key", randomBytes(KEY_BYTES));
  return (await folder.read("key")) as Buffer;
}

function keyFolder(): Storage {
  return new LocalStorage(join(machineFolder(), "secret"));
}
