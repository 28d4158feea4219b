import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { readIfPresent } from "./files.js";
import { isAlive, probe } from "./subprocess.js";

export function pidFile(cluster: string): string {
  return join(cluster, "postmaster.pid");
}

/**
 * Whether a server runs on this very folder. Its pid file alone does not tell: the file outlives a crash, after which
 * another program may get that pid, and it comes along when a running project is copied.
 */
export async function isServing(cluster: string): Promise<boolean> {
  const own = pidFile(cluster);
  const [pid, startedIn] = readIfPresent(own)?.split("\n") ?? [];
  if (!startedIn || !isAlive(Number(pid)) || !(await mayBePostgres(Number(pid)))) return false;
  const original = pidFile(startedIn);
  if (!existsSync(original) || realpathSync(original) === realpathSync(own)) return true;
  return !readIfPresent(original)?.startsWith(`${pid}\n`);
}

/** False only when the system says that the process is another program, or a zombie. */
async function mayBePostgres(pid: number): Promise<boolean> {
  const stat = readIfPresent(`/proc/${pid}/stat`);
  if (stat) return /^\d+ \(.*post.*\) [^Z]/.test(stat);
  const listed = await probe({ file: "ps", args: ["-o", "stat=", "-o", "command=", "-p", String(pid)] });
  return listed === undefined || /^\s*[^Z\s].*post/.test(listed);
}
