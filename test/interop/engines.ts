/** What the tests of other engines share. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { asLines, createPipeline } from "../support/pipeline.js";

/** Polars cannot open a path with a space, and a URI would have to escape it. */
export function plainPipeline() {
  const folder = mkdtempSync(join(tmpdir(), "pg2delta-readers-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return createPipeline({ folder });
}

export const sourceLines = async (p, text) => asLines((await p.client.query({ text, rowMode: "array" })).rows);
