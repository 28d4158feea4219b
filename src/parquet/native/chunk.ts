import type { Column } from "../../columnar/column.js";
import type { ColumnType } from "../../columnar/types.js";
import { compressPage } from "../compression/compressor.js";
import { returnPage } from "../compression/page-pool.js";
import { loadZstd } from "../compression/zstd.js";
import { type Bounds, boundsOf } from "./bounds.js";
import { decodePage, encodePage } from "./pages.js";
import { deserialize, PLAIN, RLE, serialize } from "./thrift.js";

/** What the footer says of a column chunk. */
export interface ChunkInfo {
  values: number;
  nulls: number;
  size: number;
  decodedSize: number;
  bounds: Bounds | undefined;
}

/** A column chunk of one page. Its bytes name no position, so they can be copied into another file as they are. */
export interface Chunk {
  info: ChunkInfo;
  pieces: Uint8Array[];
}

const DATA_PAGE = 0;

/** Has finished with `column` by the time it returns its promise. */
export async function encodeChunk(type: ColumnType, column: Column): Promise<Chunk> {
  const bounds = boundsOf(type, column);
  const { body, values, nulls } = encodePage(type, column);
  const bodySize = body.length;
  const packed = await compressPage(body);
  returnPage(body);
  const header = serialize({
    field_1: DATA_PAGE,
    field_2: bodySize,
    field_3: packed.length,
    field_5: { field_1: values, field_2: PLAIN, field_3: RLE, field_4: RLE },
  });
  const info = { values, nulls, bounds, size: header.length + packed.length, decodedSize: header.length + bodySize };
  return { info, pieces: [header, packed] };
}

export async function decodeChunk(type: ColumnType, bytes: Uint8Array): Promise<Column> {
  const { struct: header, length } = deserialize(bytes);
  const { field_1: values, field_2: encoding } = header.field_5;
  // Other readers go by these, so damage to them counts.
  if (header.field_1 !== DATA_PAGE || header.field_3 !== bytes.length - length || encoding !== PLAIN) {
    throw new Error("a page's header is not as it was written");
  }
  const body = (await loadZstd()).decompress(bytes.subarray(length), header.field_2);
  if (body.length !== header.field_2) throw new Error("a page has the wrong size");
  return decodePage(type, Buffer.from(body.buffer, body.byteOffset, body.length), values);
}
