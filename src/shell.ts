/** The commands that a configuration names. */
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

/** How long a command has to end after SIGTERM, before it is killed. */
const GRACE_MS = 5000;

/** It leads a process group of its own, so that a signal can reach every program that it starts. */
export function startShell(
  command: string,
  options: { cwd: string; stdio: StdioOptions; env?: NodeJS.ProcessEnv },
): ChildProcess {
  return spawn(command, { ...options, shell: true, detached: true });
}

export function describeExit(code: number | null, signal: string | null): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

export async function endProcessGroup({ pid }: ChildProcess): Promise<void> {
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
