/**
 * Matches the log's files to a listing, which need not give a name as it was written: some disks ignore case or store
 * accents in another form, and Azure and Windows drop the dots that end a folder's name.
 */
import { posix } from "node:path";
import { Bitmap } from "../../columnar/bitmap.js";
import type { Storage } from "../../storage/storage.js";
import type { Add, Remove } from "../log/actions.js";
import { decodePath, logPathsOf, pathInTable } from "../log/paths.js";

/** Equal for paths that a store is known to take for the same. */
export function fold(path: string): string {
  return path
    .normalize()
    .toLowerCase()
    .replace(/[. ]+(?=\/|$)/g, "");
}

/** What the log says of each listed file. It keeps nothing of the tombstones, which can be very many. */
export class ListedFiles {
  readonly #storage: Storage;
  readonly #paths: string[];
  /** By folded path, the first file that has it. */
  readonly #indexes = new Map<string, number>();
  readonly #needed = new Bitmap();
  readonly #expired = new Bitmap();
  /** The names, without folders, of needed files that the listing does not show. */
  readonly #unmatched = new Set<string>();

  constructor(storage: Storage, paths: string[]) {
    this.#storage = storage;
    this.#paths = paths;
    for (let index = paths.length - 1; index >= 0; index--) this.#indexes.set(fold(paths[index]), index);
  }

  /** Marks an action's data file and its deletion vector's. */
  mark(action: Add | Remove, as: "needed" | "expired"): void {
    for (const logPath of logPathsOf(action)) {
      const inside = pathInTable(this.#storage, logPath);
      const index = inside ? this.#indexes.get(fold(inside)) : undefined;
      if (as === "expired") {
        if (index !== undefined && this.#paths[index] === inside) this.#expired.add(index);
      } else if (index !== undefined) this.#needed.add(index);
      // The store may have altered a folder's name in some other way, or an absolute path may lead here by a link.
      else this.#unmatched.add(fold(posix.basename(decodePath(logPath))));
    }
  }

  isExpired(index: number): boolean {
    return this.#expired.has(index);
  }

  /** True in any doubt. */
  mayBeNeeded(index: number): boolean {
    const path = fold(this.#paths[index]);
    return this.#needed.has(this.#indexes.get(path) as number) || this.#unmatched.has(posix.basename(path));
  }
}
