/**
 * `source.password_command`. No error quotes the command, or what it wrote to either stream, since each may hold a
 * secret.
 */
import { once } from "node:events";
import { aborted, messageOf, Pg2DeltaError } from "../errors.js";
import { describeExit, endProcessGroup, startShell } from "../shell.js";
import { formatDuration } from "../units.js";

/** Postgres takes no longer token. */
const MOST_BYTES = 65_535;

export interface PasswordCommand {
  command: string;
  /** Where it runs. */
  folder: string;
  /** Tell it whose password is wanted, since a token may be signed for one server. */
  variables: Record<"PGHOST" | "PGPORT" | "PGUSER" | "PGDATABASE", string>;
  /** 0 is for ever. */
  timeoutMs: number;
}

export async function passwordFrom(
  { command, folder, variables, timeoutMs }: PasswordCommand,
  interrupt: AbortSignal | undefined,
): Promise<string> {
  if (interrupt?.aborted) throw aborted();
  const assigned = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  const failure = (problem: string, advice = ""): Pg2DeltaError =>
    new Pg2DeltaError("CONNECTION_FAILED", `source.password_command ${problem}`, {
      remedy: `Its output is never shown, so run it yourself in ${folder}, with ${assigned.join(", ")}.${advice}`,
    });

  const env = { ...process.env, ...variables };
  const child = startShell(command, { cwd: folder, env, stdio: ["ignore", "pipe", "ignore"] });
  const stop = new AbortController();
  const cut = (): void => stop.abort(aborted());
  const expire = (): void =>
    stop.abort(failure(`did not end in ${formatDuration(timeoutMs)}`, " If it is only slow, raise connect_timeout."));
  const timer = timeoutMs > 0 ? setTimeout(expire, timeoutMs) : undefined;
  interrupt?.addEventListener("abort", cut);
  let output = Buffer.alloc(0);
  child.stdout?.on("data", (piece) => {
    if (output.length <= MOST_BYTES) output = Buffer.concat([output, piece]);
    if (output.length > MOST_BYTES) stop.abort(failure("printed more than a password"));
  });
  const [code, signal] = await once(child, "close", { signal: stop.signal })
    .catch(async (error) => {
      child.stdout?.destroy();
      await endProcessGroup(child);
      throw stop.signal.reason ?? failure(`did not start: ${messageOf(error)}`);
    })
    .finally(() => {
      clearTimeout(timer);
      interrupt?.removeEventListener("abort", cut);
    });
  if (code !== 0) throw failure(describeExit(code, signal), code === 127 ? " Is its program on the PATH?" : "");
  const password = output.toString().replace(/[\r\n]+$/, "");
  if (password === "") throw failure("printed nothing", " It must print the password on standard output.");
  return password;
}
