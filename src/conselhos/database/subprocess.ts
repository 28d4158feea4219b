import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { aborted, Pg2DeltaError } from "../../errors.js";

/** A program and its arguments. No shell ever reads them. */
export interface Invocation extends SpawnOptions {
  file: string;
  args: string[];
}

export function start({ file, args, ...options }: Invocation): ChildProcess {
  return spawn(file, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
}

/** Waits for `child` and returns what it printed; a failure quotes the end of its complaint. */
export function finished(child: ChildProcess, remedy?: string): Promise<string> {
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    if (child[name]?.readableFlowing) continue;
    child[name]?.setEncoding("utf8").on("data", (text: string) => {
      output[name] += text;
    });
  }
  return new Promise((resolve, reject) => {
    const fail = (reason: string): void =>
      reject(new Pg2DeltaError("DATABASE_ERROR", `${basename(child.spawnfile)} failed: ${reason}`, { remedy }));
    child.on("error", (error) => (error.name === "AbortError" ? reject(aborted()) : fail(error.message)));
    child.on("close", (code, signal) => {
      if (code === 0) resolve(output.stdout);
      else if (signal === "SIGINT") reject(aborted());
      else fail(lastLines(output.stderr) || (signal ?? `exit code ${code}`));
    });
  });
}

export async function run(invocation: Invocation, remedy?: string): Promise<string> {
  return finished(start(invocation), remedy);
}

/** What the program prints, or undefined if it cannot run, fails or hangs. */
export function probe(invocation: Invocation): Promise<string | undefined> {
  return run({ timeout: 20_000, ...invocation }).catch(() => undefined);
}

export function lastLines(text: string): string {
  return text.trim().split("\n").slice(-5).join("\n");
}

export function pathFolders(): string[] {
  return (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
}

export function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

export function which(name: string): string | undefined {
  return pathFolders()
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

export function isAlive(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}
