import type { Column } from "../../columnar/column.js";
import type { ColumnType } from "../../columnar/types.js";
import { compressPage } from "../compression/compressor.js";
import { returnPage } from "../compression/page-pool.js";
import { loadZstd } from "../compression/zstd.js";
import { type Bounds, boundsOf } from "./bounds.js";
import { decodePage, encodePage } from "./pages.js";
import { DataPageHeader, deserialize, Encoding, PageHeader, PageType, serialize } from "./thrift.js";

/** What the footer says of a column chunk. */
export interface ChunkInfo {
  values: number;
  nulls: number;
  size: number;
  decodedSize: number;
  bounds: Bounds | undefined;
}

/** A column chunk of one page. Its bytes hold no file offset, so they can be copied into another file as they are. */
export interface Chunk {
  info: ChunkInfo;
  pieces: Uint8Array[];
}

/** Copies what it needs before the first `await`, so the caller may reuse the column's memory at once. */
export async function encodeChunk(type: ColumnType, column: Column): Promise<Chunk> {
  const bounds = boundsOf(type, column);
  const { body, values, nulls } = encodePage(type, column);
  const bodySize = body.length;
  const packed = await compressPage(body);
  returnPage(body);
  const header = serialize(
    PageHeader.write({
      type: PageType.DATA_PAGE,
      uncompressed_page_size: bodySize,
      compressed_page_size: packed.length,
      data_page_header: DataPageHeader.write({
        num_values: values,
        encoding: Encoding.PLAIN,
        definition_level_encoding: Encoding.RLE,
        repetition_level_encoding: Encoding.RLE,
      }),
    }),
  );
  const info = { values, nulls, bounds, size: header.length + packed.length, decodedSize: header.length + bodySize };
  return { info, pieces: [header, packed] };
}

export async function decodeChunk(type: ColumnType, bytes: Uint8Array): Promise<Column> {
  const { struct, length } = deserialize(bytes);
  const header = PageHeader.read(struct);
  const { num_values, encoding } = DataPageHeader.read(header.data_page_header);
  // We could read the page without these fields, but other readers rely on them, so a wrong one is damage.
  if (
    header.type !== PageType.DATA_PAGE ||
    header.compressed_page_size !== bytes.length - length ||
    encoding !== Encoding.PLAIN
  ) {
    throw new Error("a page's header is not as it was written");
  }
  const body = (await loadZstd()).decompress(bytes.subarray(length), header.uncompressed_page_size);
  if (body.length !== header.uncompressed_page_size) throw new Error("a page has the wrong size");
  return decodePage(type, Buffer.from(body.buffer, body.byteOffset, body.length), num_values);
}
