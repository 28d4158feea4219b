import { realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { type Account, isRoot, serverAccount } from "./account.js";
import { packagedFolders } from "./program-folders.js";
import { isExecutable, pathFolders, probe } from "./subprocess.js";

export const OLDEST_MAJOR = 14;
export const SERVER_PROGRAMS = ["postgres", "initdb", "pg_ctl"];

export interface Programs {
  folder: string;
  major: number;
}

interface Search {
  /** Programs that must be side by side; the first tells the version. */
  names: string[];
  accepts: (major: number) => boolean;
  /** Who must be able to run them. */
  account?: Account;
  /** Tried before any other folder. */
  prefer?: string;
}

/** The first installation that suits: in PG_BIN, on PATH, or where packagers keep it. */
export async function findPrograms(project: string, search: Search): Promise<Programs | undefined> {
  for (const folder of new Set([search.prefer, process.env.PG_BIN, ...pathFolders(), ...packagedFolders(project)])) {
    const programs = folder ? await inspect(folder, search) : undefined;
    if (programs) return programs;
  }
  return undefined;
}

/** The programs for a new cluster. PG_BIN is an order: no others are taken in its place. */
export async function findServerPrograms(project: string): Promise<Programs | undefined> {
  const accepts = (major: number): boolean => major >= OLDEST_MAJOR;
  const search = { names: SERVER_PROGRAMS, accepts, account: await serverAccount() };
  const { PG_BIN } = process.env;
  if (!PG_BIN) return findPrograms(project, search);
  const programs = await inspect(PG_BIN, search);
  if (programs) return programs;
  const runner = isRoot() ? ", where an account other than root can run them" : "";
  throw new Pg2DeltaError("CONFIG_INVALID", `PG_BIN is ${PG_BIN}, which holds no usable Postgres server`, {
    remedy: `Unset it, or name the folder with ${SERVER_PROGRAMS.join(", ")} of version ${OLDEST_MAJOR} or later${runner}.`,
  });
}

async function inspect(candidate: string, { names, accepts, account }: Search): Promise<Programs | undefined> {
  if (!names.every((name) => isExecutable(join(candidate, name)))) return undefined;
  // A folder of links may hold only some of an installation's programs; a link to a wrapper must keep its name.
  const target = dirname(realpathSync(join(candidate, names[0])));
  const folder = names.every((name) => isExecutable(join(target, name))) ? target : resolve(candidate);
  const version = await probe({ file: join(folder, names[0]), args: ["--version"], cwd: "/", ...account });
  const major = Number(version?.match(/\(PostgreSQL\) (\d+)/)?.[1]);
  return accepts(major) ? { folder, major } : undefined;
}
