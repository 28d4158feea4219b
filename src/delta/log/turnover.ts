import type { Add } from "./actions.js";
import type { Snapshot } from "./snapshot.js";

/** The bytes of data files and deletion vectors that only `later` has, and that only `earlier` has. */
export function turnover(earlier: Snapshot | undefined, later: Snapshot): { added: number; removed: number } {
  if (earlier === later) return { added: 0, removed: 0 };
  const [before, after] = [sizesOf(earlier?.files ?? []), sizesOf(later.files)];
  return { added: bytesOnlyIn(after, before), removed: bytesOnlyIn(before, after) };
}

function sizesOf(files: readonly Add[]): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const { path, size, deletionVector: vector } of files) {
    sizes.set(path, size);
    if (vector) sizes.set(`${vector.pathOrInlineDv}@${vector.offset}`, vector.sizeInBytes);
  }
  return sizes;
}

function bytesOnlyIn(these: Map<string, number>, those: Map<string, number>): number {
  let bytes = 0;
  for (const [name, size] of these) if (!those.has(name)) bytes += size;
  return bytes;
}
