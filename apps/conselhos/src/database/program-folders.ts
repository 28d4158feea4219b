import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { outsidePath } from "./account.js";

/** Where a conda-forge Postgres is installed: in the project, or else where the server's account can reach it. */
export function condaPrefixes(project: string): [inside: string, outside: string] {
  return [join(project, ".tools", "postgres"), outsidePath("programs")];
}

/** Where Postgres's programs are kept off PATH, the newest version of each packager first. */
export function packagedFolders(project: string): string[] {
  const versions = (parent: string, name: RegExp): string[] =>
    entries(parent)
      .filter((entry) => name.test(entry))
      .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
      .map((entry) => join(parent, entry));
  return [
    ...versions("/usr/lib/postgresql", /^\d+$/),
    ...versions("/usr", /^pgsql-\d+$/),
    ...["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"].flatMap((brew) =>
      versions(join(brew, "opt"), /^(postgresql(@\d+)?|libpq)$/),
    ),
    ...["/", homedir()].flatMap((root) => versions(join(root, "Applications/Postgres.app/Contents/Versions"), /^\d+$/)),
    ...condaPrefixes(project),
  ].map((prefix) => join(prefix, "bin"));
}

function entries(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}
