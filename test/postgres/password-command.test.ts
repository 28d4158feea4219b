import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { passwordFrom } from "../../src/postgres/password-command.js";
import { tempFolder, until } from "../support/fixtures.js";

const variables = { PGHOST: "db", PGPORT: "5433", PGUSER: "a b", PGDATABASE: "shop" };
const run = (command, { folder = tempFolder(), timeoutMs = 0, signal = undefined } = {}) =>
  passwordFrom({ command, folder, variables, timeoutMs }, signal);

test("the password is the output without its final line break", async () => {
  expect(await run(`printf ' %s:%s/%s é \\r\\n' "$PGHOST" "$PGPORT" "$PGUSER"`)).toBe(" db:5433/a b é ");
});

test.each([
  ["echo hush; echo hush >&2; exit 7", "exited with code 7"],
  ["echo hush; kill $$", "was ended by SIGTERM"],
  ["./hush", "exited with code 127"],
  ["echo; echo hush >&2", "printed nothing"],
  ["cat; : hush", "printed nothing"],
  ["yes hush", "printed more than a password"],
  ["echo hush; exec sleep 600", "did not end in 50 ms", { timeoutMs: 50 }],
  ["echo hush", "did not start", { folder: "/no/such/folder" }],
])("%s is an error that quotes nothing of it", async (command, problem, options?) => {
  const error = await run(command, options).catch((thrown) => thrown);
  expect(error).toMatchObject({ exitCode: 1, message: expect.stringContaining(`source.password_command ${problem}`) });
  expect(inspect(error)).not.toContain("hush");
});

test("an interruption ends the command", async () => {
  const [folder, stop] = [tempFolder(), new AbortController()];
  const password = run("echo $$ > new; mv new pid; exec sleep 600", { folder, signal: stop.signal });
  await until(() => existsSync(join(folder, "pid")));
  stop.abort();
  await expect(password).rejects.toMatchObject({ code: "ABORTED" });
  expect(() => process.kill(Number(readFileSync(join(folder, "pid"))), 0)).toThrow("ESRCH");
});
