import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { withConnection } from "../../../../src/postgres/connection.js";
import { tempFolder } from "../../../../test/support/fixtures.js";
import { stopDatabase } from "../../src/database/open.js";

/** An empty project whose server stops when the test ends. A shell would mangle its folder's name. */
export function newProject({ closed = false } = {}) {
  const parent = tempFolder();
  if (!closed) chmodSync(parent, 0o755);
  const folder = join(parent, `it's $HOME "here"`);
  mkdirSync(folder);
  chmodSync(folder, 0o755);
  const messages = [];
  const note = (message) => messages.push(message);
  const project = { folder, messages, logger: { debug: note, info: note, warn: note } };
  onTestFinished(async () => {
    await stopDatabase(project).catch(() => {});
    vi.unstubAllEnvs();
  });
  return project;
}

export function read({ folder }, path) {
  return readFileSync(join(folder, path), "utf8");
}

/** The first column of the first row. */
export function value({ url }, sql) {
  return withConnection(url, {}, async (connection) => Object.values((await connection.one(sql)) ?? {})[0]);
}

/** A shell script that stands in for a program. */
export function mockProgram(folder, name, script) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}
