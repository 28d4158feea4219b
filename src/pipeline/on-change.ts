import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { aborted, Pg2DeltaError } from "../errors.js";
import type { SyncReport } from "./report.js";

/** How long the command has to end after SIGTERM, before it is killed. */
const GRACE_MS = 5000;

/** Runs `on_change` with the report on its standard input. `changed` names every table that changed since it last succeeded. */
export async function runOnChange(
  command: string,
  folder: string,
  report: SyncReport & { changed: string[] },
  interrupt: AbortSignal | undefined,
): Promise<void> {
  interrupt?.throwIfAborted();
  // Its output joins our logs, so that standard output holds only the result. It leads a process group of its own,
  // so that a signal can reach every program that it starts.
  const child = spawn(command, { shell: true, cwd: folder, stdio: ["pipe", 2, 2], detached: true });
  // A command need not read its input.
  child.stdin?.on("error", () => {}).end(`${JSON.stringify(report)}\n`);
  const [code, signal] = await once(child, "exit", { signal: interrupt }).catch(async (error) => {
    if (!interrupt?.aborted) throw error;
    await endProcessGroup(child);
    throw aborted();
  });
  if (code !== 0) {
    throw new Pg2DeltaError(
      "HOOK_FAILED",
      `on_change ${signal ? `was ended by ${signal}` : `exited with code ${code}`}`,
      {
        remedy: "The lake is up to date. Fix the command; it runs again after the next sync.",
      },
    );
  }
}

async function endProcessGroup({ pid }: ChildProcess): Promise<void> {
  const send = (signal: NodeJS.Signals | 0): boolean => {
    try {
      return pid !== undefined && process.kill(-pid, signal);
    } catch {
      // No process of the group is left.
      return false;
    }
  };
  send("SIGTERM");
  for (const deadline = Date.now() + GRACE_MS; send(0); await sleep(20)) {
    if (Date.now() >= deadline) return void send("SIGKILL");
  }
}
