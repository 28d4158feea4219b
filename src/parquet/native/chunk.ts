import { borrowBuffer, returnBuffer } from "../../columnar/buffer-pool.js";
import type { Column } from "../../columnar/column.js";
import type { ColumnType } from "../../columnar/types.js";
import { zstd } from "../compression/zstd.js";
import { type Bounds, boundsOf } from "./bounds.js";
import { buildDictionary } from "./dictionary.js";
import { decodeEntries, decodePage, encodePage } from "./pages.js";
import {
  DataPageHeader,
  DictionaryPageHeader,
  deserialize,
  Encoding,
  PageHeader,
  PageType,
  serialize,
} from "./thrift.js";

/** What the footer says of a column chunk. */
export interface ChunkInfo {
  values: number;
  nulls: number;
  size: number;
  uncompressedSize: number;
  bounds: Bounds | undefined;
  /** If it starts with a dictionary page: that page's size, and the bytes that its values take once decoded. */
  dictionary?: { size: number; plainSize: number };
}

/**
 * A column chunk: one data page, after a dictionary page if its values repeat. Its bytes hold no file offset, so they
 * can be copied into another file as they are.
 */
export interface Chunk {
  info: ChunkInfo;
  pieces: Uint8Array[];
}

/** A page up to this size is copied even if it need not be. */
const SMALL_PAGE_BYTES = 2 ** 17;

/** A page's header but for its sizes. */
type PageKind = Parameters<typeof PageHeader.write>[0];

/**
 * Copies what it needs before the first `await`, so the caller may reuse the column's memory at once. With `inPlace`
 * it must not until this resolves, which spares the copy of a large value.
 */
export async function encodeChunk(type: ColumnType, column: Column, inPlace = false): Promise<Chunk> {
  const dictionary = buildDictionary(type, column);
  const bounds = boundsOf(type, dictionary?.entries ?? column);
  const { pieces, values, nulls } = encodePage(type, column, dictionary);
  const plainSize = column.data.length;
  const pages = await Promise.all([
    ...(dictionary ? [compressPage(dictionaryPage(dictionary.entries.rows), [dictionary.entries.data])] : []),
    compressPage(
      dataPage(values, dictionary !== undefined),
      pieces,
      inPlace && values === 1 && lengthOf(pieces) > SMALL_PAGE_BYTES,
    ),
  ]);
  const info = {
    values,
    nulls,
    bounds,
    size: pages.reduce((sum, page) => sum + page.size, 0),
    uncompressedSize: pages.reduce((sum, page) => sum + page.uncompressedSize, 0),
    dictionary: dictionary && { size: pages[0].size, plainSize },
  };
  return { info, pieces: pages.flatMap((page) => page.pieces) };
}

/** `bytes` are the whole chunk. */
export async function decodeChunk(type: ColumnType, info: ChunkInfo, bytes: Uint8Array): Promise<Column> {
  const split = info.dictionary?.size ?? 0;
  const [entries, body] = await Promise.all([
    info.dictionary && readEntries(type, bytes.subarray(0, split)),
    decompressPage(dataPage(info.values, split > 0), bytes.subarray(split)),
  ]);
  return decodePage(type, body, info.values, entries);
}

async function readEntries(type: ColumnType, page: Uint8Array): Promise<Column> {
  const { num_values } = DictionaryPageHeader.read(PageHeader.read(deserialize(page).struct).dictionary_page_header);
  return decodeEntries(type, await decompressPage(dictionaryPage(num_values), page), num_values);
}

function dictionaryPage(entries: number): PageKind {
  const header = DictionaryPageHeader.write({ num_values: entries, encoding: Encoding.PLAIN });
  return { type: PageType.DICTIONARY_PAGE, dictionary_page_header: header };
}

function dataPage(values: number, indexed: boolean): PageKind {
  const header = DataPageHeader.write({
    num_values: values,
    encoding: indexed ? Encoding.RLE_DICTIONARY : Encoding.PLAIN,
    definition_level_encoding: Encoding.RLE,
    repetition_level_encoding: Encoding.RLE,
  });
  return { type: PageType.DATA_PAGE, data_page_header: header };
}

function encodeHeader(kind: PageKind, uncompressed: number, compressed: number): Uint8Array {
  return serialize(
    PageHeader.write({ ...kind, uncompressed_page_size: uncompressed, compressed_page_size: compressed }),
  );
}

async function compressPage(
  kind: PageKind,
  pieces: Uint8Array[],
  inPlace = false,
): Promise<{ pieces: Uint8Array[]; size: number; uncompressedSize: number }> {
  const packed = inPlace
    ? await zstd().compressAfter(Buffer.concat(pieces.slice(0, -1)), pieces[pieces.length - 1])
    : [await compressCopy(pieces)];
  const [plainSize, packedSize] = [lengthOf(pieces), lengthOf(packed)];
  const header = encodeHeader(kind, plainSize, packedSize);
  return { pieces: [header, ...packed], size: header.length + packedSize, uncompressedSize: header.length + plainSize };
}

function compressCopy(pieces: Uint8Array[]): Promise<Uint8Array> {
  const body = borrowBuffer(lengthOf(pieces));
  let at = 0;
  for (const piece of pieces) {
    body.set(piece, at);
    at += piece.length;
  }
  return zstd()
    .compress(body)
    .finally(() => returnBuffer(body));
}

function lengthOf(pieces: Uint8Array[]): number {
  return pieces.reduce((size, piece) => size + piece.length, 0);
}

async function decompressPage(kind: PageKind, page: Uint8Array): Promise<Buffer> {
  const { struct, length } = deserialize(page);
  const size = PageHeader.read(struct).uncompressed_page_size;
  // We could read the page without most of its header, but other readers rely on it, so any change is damage.
  if (Buffer.compare(page.subarray(0, length), encodeHeader(kind, size, page.length - length)) !== 0) {
    throw new Error("a page's header is not as it was written");
  }
  const body = await zstd().decompress(page.subarray(length), size);
  if (body.length !== size) throw new Error("a page has the wrong size");
  return Buffer.from(body.buffer, body.byteOffset, body.length);
}
