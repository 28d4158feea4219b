/**
 * A value that has lost nothing on its way out of a file:
 * - `number` for integers of up to 32 bits and floats, `bigint` for 64-bit integers;
 * - `string` for text, decimals (`-1.50`), dates (`2024-01-31`) and timestamps (`2024-01-31T12:00:00.000000Z`,
 *   without the `Z` when they have no zone);
 * - an array for a list, an array of `[key, value]` for a map, an object for a struct.
 */
export type Value = null | boolean | number | bigint | string | Uint8Array | Value[] | { [field: string]: Value };

/** In a value, a leading byte order mark is data. */
const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function utf8Text(bytes: Uint8Array): string {
  return UTF8.decode(bytes);
}
