import type { Column } from "../../columnar/column.js";
import type { Outline } from "../read/data-file.js";

/** All that matching needs of a row group. */
export interface GroupKeys extends Outline {
  keys: Column;
  /** The checksums that the file holds, and those of its values; the same unless it is an audit. */
  stored: Column;
  actual: Column;
}

/** The end of a round cuts through a row group of each partition. Those that fit here need not be read again. */
export class UnfinishedGroups {
  readonly #mostBytes: number;
  #groups = new Map<number, GroupKeys[]>();
  #bytes = 0;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  keep(file: number, group: GroupKeys): void {
    const bytes = [...new Set([group.keys, group.stored, group.actual])].reduce((sum, { size }) => sum + size, 0);
    if (this.#bytes + bytes > this.#mostBytes) return;
    this.#bytes += bytes;
    this.#groups.set(file, [...(this.#groups.get(file) ?? []), group]);
  }

  /** By file. */
  takeAll(): Map<number, GroupKeys[]> {
    const groups = this.#groups;
    this.#groups = new Map();
    this.#bytes = 0;
    return groups;
  }
}
