import { chmodSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { probe } from "./subprocess.js";

/** Whom a program runs as; empty for the present user. */
export interface Account {
  uid?: number;
  gid?: number;
}

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** Postgres refuses to run as root, so root hands it to an unprivileged account. */
export async function serverAccount(): Promise<Account> {
  if (!isRoot()) return {};
  for (const name of ["postgres", "nobody"]) {
    const [uid, gid] = await Promise.all(["-u", "-g"].map((flag) => probe({ file: "id", args: [flag, name] })));
    if (uid && gid) return { uid: Number(uid), gid: Number(gid) };
  }
  throw new Pg2DeltaError("PERMISSION_DENIED", "Postgres does not run as root, and there is no account to run it as", {
    remedy: "Run as an ordinary user, or create one for it: useradd --system postgres",
  });
}

export async function canEnter(account: Account, folder: string): Promise<boolean> {
  if (account.uid === undefined) return true;
  return (await probe({ file: "/bin/sh", args: ["-c", 'cd "$1"', "sh", folder], ...account })) !== undefined;
}

/** Where the server's files go when its account cannot enter the project, as under /root. */
export function outsidePath(name: string): string {
  return join("/var/lib/conselhos", name);
}

export function makeOutsideParent(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  chmodSync(dirname(path), 0o755);
}
