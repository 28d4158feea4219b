import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parquetReadObjects } from "hyparquet";
import { decompressorsFor } from "../../src/parquet/compression/codecs.js";

/** Planted in whatever must stay out of the lake. */
export const MARKER = "zzleftout";

/** The files below `folder` that hold the marker: in their names, in their bytes or, for Parquet, in their rows. */
export async function holders(folder, marker = MARKER) {
  const compressors = await decompressorsFor("ZSTD");
  const found = [];
  for (const path of readdirSync(folder, { recursive: true })) {
    const bytes = statSync(join(folder, path)).isFile() ? readFileSync(join(folder, path)) : Buffer.alloc(0);
    const rows = path.endsWith(".parquet")
      ? await parquetReadObjects({ file: new Uint8Array(bytes).buffer, compressors })
      : [];
    const decoded = JSON.stringify(rows, (_, value) => (typeof value === "bigint" ? String(value) : value));
    if ([path, bytes, decoded].some((content) => content.includes(marker))) found.push(path);
  }
  return found;
}
