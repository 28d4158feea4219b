import { createHash } from "node:crypto";

export function digest(value: unknown): string {
  const bytes = value instanceof Uint8Array ? value : JSON.stringify(value);
  return createHash("sha256").update(bytes).digest("hex").slice(0, 16);
}
