import { mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { hasCode } from "pg2delta/kit";
import { canEnter, isRoot, makeOutsideParent, serverAccount } from "./account.js";
import { DOCKER_MAJOR, findCompose } from "./docker.js";
import { condaPrefixes } from "./program-folders.js";
import { findServerPrograms, OLDEST_MAJOR, type Programs } from "./programs.js";
import type { Project } from "./project.js";
import { run, which } from "./subprocess.js";

export type Choice = { kind: "local"; programs: string; major: number } | { kind: "docker"; major: number };

const INSTALLED_MAJOR = 18;
const OTHERWISE = "Or set CONSELHOS_DATABASE_URL to a database of your own.";
/** An installer's questions and progress reach the user, and stay out of the command's result. */
const INSTALLER_STDIO = [0, 2, 2];

// Debian's package would create and start a cluster of its own, unless this file is there while it installs.
const APT_SCRIPT = [
  "set -e",
  "d=/etc/postgresql-common/createcluster.d",
  "mkdir -p $d",
  'trap "rm -f $d/conselhos.conf" EXIT',
  'trap "exit 1" INT TERM',
  "echo create_main_cluster = false > $d/conselhos.conf",
  "apt-get update -qq",
  "DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql",
].join("; ");

/** How this machine can run Postgres: its own programs, else Docker, else programs that are installed now. */
export async function choosePostgres(project: Project): Promise<Choice> {
  const found = await findServerPrograms(project.folder);
  if (!found && (await findCompose())) return { kind: "docker", major: DOCKER_MAJOR };
  const { folder, major } = found ?? (await installFromConda(project)) ?? (await installSystemPackage(project));
  return { kind: "local", programs: folder, major };
}

async function installFromConda({ folder, logger, signal }: Project): Promise<Programs | undefined> {
  // Their shell hooks define a function, and leave the program itself off PATH.
  const { MAMBA_EXE, CONDA_EXE } = process.env;
  const conda = which("micromamba") || MAMBA_EXE || which("mamba") || which("conda") || CONDA_EXE;
  if (!conda) return undefined;

  const [inside, outside] = condaPrefixes(folder);
  const umask = process.umask(0o022);
  try {
    mkdirSync(dirname(inside), { recursive: true });
    const prefix = (await canEnter(await serverAccount(), dirname(inside))) ? inside : outside;
    if (prefix === outside) makeOutsideParent(outside);
    logger?.info(`Installing Postgres ${INSTALLED_MAJOR} from conda-forge into ${prefix}`);
    rmSync(prefix, { recursive: true, force: true });
    const source = ["--override-channels", "--channel", "conda-forge", `postgresql=${INSTALLED_MAJOR}`];
    await run({ file: conda, args: ["create", "--quiet", "--yes", "--prefix", prefix, ...source], signal }).catch(
      (error) => {
        // Half an installation must not be found by the next run.
        rmSync(prefix, { recursive: true, force: true });
        if (!hasCode(error, "DATABASE_ERROR")) throw error;
        logger?.warn(error.message);
      },
    );
  } finally {
    process.umask(umask);
  }
  return findServerPrograms(folder);
}

async function installSystemPackage({ folder, logger, confirm }: Project): Promise<Programs> {
  const command = systemInstaller();
  const missing = (remedy: string): Pg2DeltaError =>
    new Pg2DeltaError("NOT_FOUND", `found no Postgres ${OLDEST_MAJOR} or later, and no Docker engine`, {
      remedy: `${remedy}\n${OTHERWISE}`,
    });
  const byHand = "Install Postgres with its contrib modules, or micromamba, and run again. PG_BIN can name its folder.";
  if (!command) throw missing(byHand);

  const shown = command.map((word) => (word.includes(" ") ? `'${word}'` : word)).join(" ");
  if (!isRoot() && !(await confirm?.(`Postgres is missing. Install it with this command?\n  ${shown}\n`))) {
    throw missing(`Install it with this command, and run again:\n  ${shown}`);
  }
  logger?.info("Installing Postgres from the system's packages");
  await run({ file: command[0], args: command.slice(1), stdio: INSTALLER_STDIO }, `${byHand}\n${OTHERWISE}`);
  const programs = await findServerPrograms(folder);
  if (!programs) throw missing(byHand);
  return programs;
}

function systemInstaller(): string[] | undefined {
  if (which("apt-get")) return [...(isRoot() ? [] : ["sudo"]), "sh", "-c", APT_SCRIPT];
  // Homebrew refuses to run as root.
  return which("brew") && !isRoot() ? ["brew", "install", `postgresql@${INSTALLED_MAJOR}`] : undefined;
}
