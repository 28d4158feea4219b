import { once } from "node:events";
import { aborted, Pg2DeltaError } from "../errors.js";
import { describeExit, endProcessGroup, startShell } from "../shell.js";
import type { SyncReport } from "./report.js";

/** Runs `on_change` with the report on its standard input. `changed` names every table that changed since it last succeeded. */
export async function runOnChange(
  command: string,
  folder: string,
  report: SyncReport & { changed: string[] },
  interrupt: AbortSignal | undefined,
): Promise<void> {
  interrupt?.throwIfAborted();
  // Its output joins our logs, so that standard output holds only the result.
  const child = startShell(command, { cwd: folder, stdio: ["pipe", 2, 2] });
  // A command need not read its input.
  child.stdin?.on("error", () => {}).end(`${JSON.stringify(report)}\n`);
  const [code, signal] = await once(child, "exit", { signal: interrupt }).catch(async (error) => {
    if (!interrupt?.aborted) throw error;
    await endProcessGroup(child);
    throw aborted();
  });
  if (code !== 0) {
    throw new Pg2DeltaError("HOOK_FAILED", `on_change ${describeExit(code, signal)}`, {
      remedy: "The lake is up to date. Fix the command; it runs again after the next sync.",
    });
  }
}
