import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { aborted } from "pg2delta/kit";

/** A program and its arguments. No shell ever reads them. */
export interface Invocation extends SpawnOptions {
  file: string;
  args: string[];
}

export function start({ file, args, ...options }: Invocation): ChildProcess {
  return spawn(file, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
}

/** Waits for `child`; a failure quotes the end of its complaint. Its standard output is the caller's to read. */
export function finished(child: ChildProcess, remedy?: string): Promise<void> {
  let complaint = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    complaint += text;
  });
  return new Promise((resolve, reject) => {
    const fail = (reason: string): void =>
      reject(new Pg2DeltaError("DATABASE_ERROR", `${basename(child.spawnfile)} failed: ${reason}`, { remedy }));
    child.on("error", (error) => (error.name === "AbortError" ? reject(aborted()) : fail(error.message)));
    child.on("close", (code, signal) => {
      if (code === 0) resolve();
      else if (signal === "SIGINT") reject(aborted());
      else fail(lastLines(complaint) || (signal ?? `exit code ${code}`));
    });
  });
}

/** Runs a program to its end, and returns what it printed. */
export async function run(invocation: Invocation, remedy?: string): Promise<string> {
  const child = start(invocation);
  let output = "";
  child.stdout?.setEncoding("utf8").on("data", (text: string) => {
    output += text;
  });
  await finished(child, remedy);
  return output;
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
