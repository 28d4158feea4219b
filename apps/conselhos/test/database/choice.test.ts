import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { tempFolder } from "../../../../test/support/fixtures.js";
import { choosePostgres } from "../../src/database/choose.js";
import { mockProgram } from "./support.js";

// The machine is one of our own making: PATH holds only mocks, and this folder stands for the packagers'.
vi.mock("../../src/database/program-folders.js", async (original) => ({
  ...(await original()),
  packagedFolders: (project) => [join(project, "packaged"), join(project, ".tools/postgres/bin")],
}));

let folder: string;
let bin: string;
const ownIds = { uid: process.getuid(), gid: process.getgid() };

beforeEach(() => {
  folder = realpathSync(tempFolder());
  bin = join(folder, "bin");
  vi.stubEnv("PATH", bin);
  for (const name of ["PG_BIN", "MAMBA_EXE", "CONDA_EXE"]) vi.stubEnv(name, undefined);
  vi.stubEnv("MACHINE", folder);
  vi.spyOn(process, "getuid").mockReturnValue(1000);
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

function postgres(name, version) {
  for (const program of ["postgres", "initdb", "pg_ctl"]) {
    mockProgram(join(folder, name), program, `echo "${program} (PostgreSQL) ${version}"`);
  }
  return join(folder, name);
}

/** A program that notes its arguments, and makes Postgres 18 appear in `target`. */
function installer(name, target) {
  postgres("download", "18.1");
  const copy = `/bin/mkdir -p "$MACHINE/${target}"; /bin/cp "$MACHINE"/download/* "$MACHINE/${target}"`;
  mockProgram(bin, name, `echo ${name} "$@" >> "$MACHINE/calls"; ${copy}`);
}

const calls = () => (existsSync(join(folder, "calls")) ? readFileSync(join(folder, "calls"), "utf8") : "");
const docker = (answers) => mockProgram(bin, "docker", answers ? "echo 28.0" : '[ "$1" = compose ] && echo 2.0');

it("prefers PG_BIN, then PATH, then the packagers' folders, to Docker", async () => {
  docker(true);
  const packaged = postgres("packaged", "15.4 (Debian 15.4-1)");
  expect(await choosePostgres({ folder })).toEqual({ kind: "local", programs: packaged, major: 15 });
  postgres("bin", "18beta1");
  expect(await choosePostgres({ folder })).toEqual({ kind: "local", programs: bin, major: 18 });
  vi.stubEnv("PG_BIN", postgres("named", "14.0"));
  expect(await choosePostgres({ folder })).toMatchObject({ programs: join(folder, "named"), major: 14 });
});

it("passes over a version that is too old, and programs that do not run", async () => {
  docker(true);
  postgres("bin", "13.9");
  mockProgram(postgres("packaged", "17.0"), "postgres", "exit 127");
  expect(await choosePostgres({ folder })).toEqual({ kind: "docker", major: 18 });
});

it("takes no other programs in the place of a wrong PG_BIN", async () => {
  postgres("bin", "17.0");
  vi.stubEnv("PG_BIN", join(folder, "nowhere"));
  await expect(choosePostgres({ folder })).rejects.toThrow(/^PG_BIN is .*nowhere, which holds no usable/);
});

it.each(["micromamba", "conda"])("installs with %s, once, where Docker has no engine", async (conda) => {
  docker(false);
  installer(conda, ".tools/postgres/bin");
  installer("apt-get", "packaged");
  const prefix = join(folder, ".tools/postgres");
  for (const _ of [1, 2]) expect(await choosePostgres({ folder })).toMatchObject({ programs: join(prefix, "bin") });
  expect(calls()).toBe(
    `${conda} create --quiet --yes --prefix ${prefix} --override-channels --channel conda-forge postgresql=18\n`,
  );
});

it("clears away a failed conda installation, and goes on to the system's package", async () => {
  mockProgram(bin, "micromamba", '/bin/mkdir "$5"; echo "no network" >&2; exit 1');
  installer("brew", "packaged");
  const warn = vi.fn();
  await choosePostgres({ folder, logger: { info() {}, warn }, confirm: async () => true });
  expect(warn).toHaveBeenCalledWith("micromamba failed: no network");
  expect(existsSync(join(folder, ".tools/postgres"))).toBe(false);
  expect(calls()).toBe("brew install postgresql@18\n");
});

it("asks an ordinary user before apt, and prints the command when refused or when nobody can answer", async () => {
  installer("apt-get", "packaged");
  installer("sudo", "packaged");
  for (const answer of [undefined, false]) {
    const error = await choosePostgres({ folder, confirm: async () => answer }).catch((thrown) => thrown);
    expect(error.exitCode).toBe(2);
    expect(error.remedy).toMatch(/\n {2}sudo sh -c '[^'\n]*create_main_cluster = false[^'\n]* postgresql'\n/);
  }
  expect(calls()).toBe("");
  expect(await choosePostgres({ folder, confirm: async () => true })).toMatchObject({ kind: "local", major: 18 });
  expect(calls()).toMatch(/^sudo sh -c /);
});

it("installs without asking as root", async () => {
  vi.mocked(process.getuid).mockReturnValue(0);
  mockProgram(bin, "id", `[ "$1" = -u ] && echo ${ownIds.uid} || echo ${ownIds.gid}`);
  installer("apt-get", "packaged");
  installer("sh", "packaged");
  expect(await choosePostgres({ folder, confirm: async () => false })).toMatchObject({ kind: "local" });
  expect(calls()).toMatch(/^sh -c .*create_main_cluster = false.*apt-get install/);
});

it("says what to install on a machine with no way of its own", async () => {
  const error = await choosePostgres({ folder }).catch((thrown) => thrown);
  expect(error.message).toBe("found no Postgres 14 or later, and no Docker engine");
  expect(error.remedy).toMatch(/micromamba.*\n.*CONSELHOS_DATABASE_URL/);
});
