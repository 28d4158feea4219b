import { randomUUID } from "node:crypto";
import {
  closeSync,
  createReadStream,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  rmSync,
  statSync,
} from "node:fs";
import { type FileHandle, link, rename, writeFile } from "node:fs/promises";
import { basename, extname, join, relative, resolve, sep } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { DAY, messageOf, writeAtomically } from "pg2delta/kit";

/** The gazette as downloaded. A file enters whole or not at all, and is never changed. */
export class Bronze {
  readonly folder: string;

  constructor(project: string) {
    this.folder = resolve(project, "data", "bronze");
  }

  /** `name` is a path within bronze, as the database records it. */
  path(name: string): string {
    return join(this.folder, name);
  }

  /** Every ZIP; a month's revisions come oldest first. */
  files(): string[] {
    return existsSync(this.folder) ? zipsUnder(this.folder) : [];
  }

  /** A path for a file in the making. Whatever a killed run left there over a day ago is removed. */
  scratchFile(): string {
    const folder = this.path(".tmp");
    try {
      mkdirSync(folder, { recursive: true });
      for (const left of readdirSync(folder).map((name) => join(folder, name))) {
        const changed = statSync(left, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
        if (Date.now() - changed > DAY) rmSync(left, { force: true });
      }
    } catch (cause) {
      throw storageFailure(folder, cause);
    }
    return join(folder, `${randomUUID()}.part`);
  }

  /** Has `fill` write a scratch file, and gives it its name only if that succeeds. False if the name is taken. */
  async add(name: string, fill: (handle: FileHandle, scratch: string) => Promise<void>): Promise<boolean> {
    // A link never replaces what another run has put there; some disks have no links.
    const place = (scratch: string, file: string): Promise<boolean> =>
      link(scratch, file).then(
        () => true,
        (error) => error.code !== "EEXIST" && rename(scratch, file).then(() => true),
      );
    return writeAtomically(this.path(name), fill, { place, temporary: this.scratchFile() }).catch((error) => {
      throw error.syscall ? storageFailure(this.path(name), error) : error;
    });
  }

  /** A file's name within bronze; one from elsewhere is copied in first, beside any other of the same name. */
  async adopt(path: string): Promise<string> {
    const inside = this.#nameOf(path);
    if (inside) return inside;
    const stem = `inlabs/${basename(path, extname(path)).replace(/^\.+/, "")}`;
    for (let revision = 1; ; revision++) {
      const name = revision === 1 ? `${stem}.zip` : `${stem}_${revision}.zip`;
      const copy = (handle: FileHandle): Promise<void> =>
        writeFile(handle, createReadStream(path, { highWaterMark: 2 ** 20 }));
      if (!existsSync(this.path(name)) && (await this.add(name, copy))) return name;
      if (sameBytes(path, this.path(name))) return name;
    }
  }

  /** The encoding that was last named for the file at `path`. */
  encodingOf(path: string): string | undefined {
    return existsSync(`${path}.encoding`) ? readFileSync(`${path}.encoding`, "utf8").trim() : undefined;
  }

  /** Kept beside the ZIP, since the database is built again from bronze alone. */
  async keepEncoding(name: string, encoding: string): Promise<void> {
    const path = this.path(`${name}.encoding`);
    await writeAtomically(path, (handle) => handle.writeFile(`${encoding}\n`)).catch((cause) => {
      throw storageFailure(path, cause);
    });
  }

  #nameOf(path: string): string | undefined {
    if (!existsSync(this.folder)) return undefined;
    const names = [relative(this.folder, path), relative(realpathSync(this.folder), realpathSync(path))];
    return names.find((name) => !name.startsWith(`..${sep}`));
  }
}

/** The ZIPs in a folder and below, by name, with numbers in their natural order. */
export function zipsUnder(folder: string): string[] {
  const order = (name: string): string => name.replace(/\.zip$/i, "").replace(/\d+/g, (run) => run.padStart(16, "0"));
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !name.startsWith("."))
    .sort((a, b) => (order(a.name) < order(b.name) ? -1 : 1))
    .flatMap((item) => {
      const path = join(folder, item.name);
      return item.isDirectory() ? zipsUnder(path) : /\.zip$/i.test(path) ? [path] : [];
    });
}

export function storageFailure(path: string, cause: unknown): Pg2DeltaError {
  return new Pg2DeltaError("STORAGE_ERROR", `cannot write ${path}: ${messageOf(cause)}`, {
    remedy: "Check the free space and the permissions of data/bronze, then run again.",
    cause,
  });
}

function sameBytes(...paths: [string, string]): boolean {
  if (statSync(paths[0]).size !== statSync(paths[1]).size) return false;
  const files = paths.map((path) => ({ fd: openSync(path, "r"), buffer: Buffer.allocUnsafe(2 ** 20) }));
  try {
    for (;;) {
      const [ours, theirs] = files.map(({ fd, buffer }) => buffer.subarray(0, readSync(fd, buffer)));
      if (!ours.equals(theirs)) return false;
      if (ours.length === 0) return true;
    }
  } finally {
    for (const { fd } of files) closeSync(fd);
  }
}
