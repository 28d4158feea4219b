import {
  appendFileSync,
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { hasCode } from "pg2delta/kit";
import { type Account, canEnter, isRoot, makeOutsideParent, outsidePath, serverAccount } from "./account.js";
import { clientInvocation } from "./clients.js";
import { readIfPresent } from "./files.js";
import { isServing, pidFile } from "./postmaster.js";
import { findPrograms, SERVER_PROGRAMS } from "./programs.js";
import { dataPath, type Project, timestamp } from "./project.js";
import { type LocalRecord, NAME, privateUrl, unavailable } from "./record.js";
import type { ClientName, PrivateServer } from "./server.js";
import { type Invocation, lastLines, run } from "./subprocess.js";

const SETTINGS = `
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
# Well above the 1 GB at which pg2delta alerts, and short of filling a disk.
max_slot_wal_keep_size = 10GB
`;

/** In a cluster's folder outside the project: the path of the data/ that links to it. */
const OWNER_NOTE = "project";

/** A locale in which "Ç" has a lower case. */
const LOCALE = process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8";

/** The folder that holds the cluster and its log. It belongs to the account that runs the server. */
export function homePath(project: Project): string {
  return dataPath(project, "postgres");
}

/** True also for a link whose target is gone. */
export function hasHome(project: Project): boolean {
  return lstatSync(homePath(project), { throwIfNoEntry: false }) !== undefined;
}

export function hasCluster(project: Project): boolean {
  return existsSync(join(homePath(project), "cluster"));
}

/** A cluster under data/, run by the machine's own Postgres programs. */
export class LocalServer implements PrivateServer {
  readonly location: string;
  readonly #cluster: string;
  readonly #project: Project;
  readonly #record: LocalRecord;

  constructor(project: Project, record: LocalRecord) {
    this.location = homePath(project);
    this.#cluster = join(this.location, "cluster");
    this.#project = project;
    this.#record = record;
  }

  async create(): Promise<void> {
    if (hasCluster(this.#project)) return;
    const account = await serverAccount();
    await this.#makeHome(account);
    // Under another name until it is whole, so that a cluster that exists is one that works.
    const draft = `cluster.${timestamp()}.partial`;
    for (const name of readdirSync(this.location).filter((it) => /^cluster\..*\.partial$/.test(it))) {
      // The initdb of a run that was killed may still be writing there.
      rmSync(join(this.location, name), { recursive: true, force: true, maxRetries: 5 });
    }
    const passwordFile = join(this.location, "password");
    try {
      writeFileSync(passwordFile, this.#record.password, { mode: 0o600 });
      giveTo(account, passwordFile);
      const access = ["--username", NAME, "--pwfile", "password", "--auth", "scram-sha-256"];
      await this.#run("initdb", [...access, "--encoding", "UTF8", "--locale", LOCALE, "--data-checksums"], draft);
      appendFileSync(join(this.location, draft, "postgresql.conf"), SETTINGS);
      renameSync(join(this.location, draft), this.#cluster);
    } finally {
      rmSync(passwordFile, { force: true });
    }
  }

  async isRunning(): Promise<boolean> {
    if (isRoot()) this.#refuseIfBorrowed();
    return isServing(this.#cluster);
  }

  async start(port: number): Promise<void> {
    if (!hasCluster(this.#project)) throw unavailable(`${this.#cluster} is gone`, "Put that folder back.");
    // Postgres would believe a file that names a live process.
    if (!(await this.isRunning())) rmSync(pidFile(this.#cluster), { force: true });
    const log = join(this.location, "server.log");
    const logged = readIfPresent(log)?.length ?? 0;
    try {
      await this.#run("pg_ctl", ["start", "--wait", "--timeout=600", "--log=server.log", `--options=-p ${port}`]);
    } catch (cause) {
      if (!hasCode(cause, "DATABASE_ERROR")) throw cause;
      const reason = lastLines(readIfPresent(log)?.slice(logged) || cause.message);
      throw new Pg2DeltaError("CONNECTION_FAILED", `this project's database did not start:\n${reason}`, {
        remedy: `Fix that and run again; ${log} may say more.`,
        cause,
      });
    }
  }

  async stop(): Promise<void> {
    await this.#run("pg_ctl", ["stop", "--wait", "--timeout=600", "--mode=fast"]);
  }

  async destroy(): Promise<void> {
    // Only what we made: the user may have linked this folder to one that holds more.
    for (const name of ["cluster", "server.log"]) rmSync(join(this.location, name), { recursive: true, force: true });
    const outside = outsidePath(this.#record.id);
    if (realpathSync(this.location) === outside) rmSync(outside, { recursive: true });
    rmSync(this.location, { recursive: true });
  }

  client(name: ClientName): Promise<Invocation> {
    const { major, programs } = this.#record;
    return clientInvocation(this.#project, name, { url: privateUrl(this.#record), major, programs });
  }

  /** A copy of the project copies the link to a cluster outside it, and not the cluster. */
  #refuseIfBorrowed(): void {
    const note = join(outsidePath(this.#record.id), OWNER_NOTE);
    const owner = readIfPresent(note);
    if (owner === undefined || !existsSync(this.location) || realpathSync(this.location) !== dirname(note)) return;
    const here = realpathSync(dataPath(this.#project));
    if (owner === here) return;
    if (existsSync(join(owner, "postgres")) && realpathSync(join(owner, "postgres")) === dirname(note)) {
      throw unavailable(`its cluster belongs to ${dirname(owner)}, of which this is a copy`, "Work in that folder.");
    }
    writeFileSync(note, here);
  }

  async #makeHome(account: Account): Promise<void> {
    if (!hasHome(this.#project) && !(await canEnter(account, realpathSync(dataPath(this.#project))))) {
      const outside = outsidePath(this.#record.id);
      makeOutsideParent(outside);
      mkdirSync(outside, { recursive: true, mode: 0o700 });
      writeFileSync(join(outside, OWNER_NOTE), realpathSync(dataPath(this.#project)));
      symlinkSync(outside, this.location);
      this.#project.logger?.warn(
        `Postgres does not run as root, and its account cannot enter this folder: data/postgres links to ${outside}`,
      );
    }
    mkdirSync(this.location, { recursive: true, mode: 0o700 });
    giveTo(account, this.location);
  }

  async #run(name: string, args: string[], cluster = "cluster"): Promise<void> {
    const { major, programs: prefer } = this.#record;
    const { uid, gid } = statSync(this.location);
    // A copy that root made belongs to root.
    const account = !isRoot() ? {} : uid === 0 ? await this.#handOver() : { uid, gid };
    const accepts = (found: number): boolean => found === major;
    const programs = await findPrograms(this.#project.folder, { names: SERVER_PROGRAMS, accepts, account, prefer });
    if (!programs) {
      throw unavailable(
        `it needs Postgres ${major}, which is no longer in ${prefer} or anywhere else that was searched`,
        `Install Postgres ${major}, or name its folder in PG_BIN.`,
      );
    }
    // These programs paste their arguments into shell commands, so the path travels in the environment.
    const cwd = realpathSync(this.location);
    const env = { PATH: process.env.PATH, LC_ALL: "C", PGDATA: join(cwd, cluster) };
    await run({ file: join(programs.folder, name), args, cwd, env, ...account }, "Fix that, and run again.");
  }

  async #handOver(): Promise<Account> {
    const account = await serverAccount();
    await run({ file: "chown", args: ["-R", `${account.uid}:${account.gid}`, realpathSync(this.location)] });
    return account;
  }
}

function giveTo({ uid, gid }: Account, path: string): void {
  if (uid !== undefined && gid !== undefined) chownSync(path, uid, gid);
}
