/**
 * The commonest types, which the kernel decodes a column at a time. It gives the same cells as values.ts, which has
 * every type and takes over where it gives up.
 */
import type { Loops } from "../../columnar/kernel.js";
import { type ColumnType, widthOf } from "../../columnar/types.js";
import { EPOCH_DAYS, EPOCH_MICROS, FIRST_DAY, FIRST_INSTANT, LAST_DAY, LAST_INSTANT } from "./values.js";

/** One of kernel/decode.ts, and the last of its parameters. No cell that it makes is longer than its field. */
export interface ColumnDecoder {
  loop: Extract<keyof Loops, `decode${string}`>;
  settings: (number | bigint)[];
}

export function columnDecoder(type: ColumnType, { partition = false } = {}): ColumnDecoder | undefined {
  switch (type.kind) {
    case "boolean":
      return { loop: "decodeBooleans", settings: [] };
    case "integer":
    case "float":
      return { loop: "decodeInt32s", settings: [0, -(2 ** 31), 2 ** 31 - 1] };
    case "date":
      return { loop: "decodeInt32s", settings: [EPOCH_DAYS, FIRST_DAY - EPOCH_DAYS, LAST_DAY - EPOCH_DAYS] };
    case "long":
    case "double":
      return { loop: "decodeInt64s", settings: [0n, -(2n ** 63n), 2n ** 63n - 1n] };
    case "timestamp":
    case "timestamp_ntz":
      return {
        loop: "decodeInt64s",
        settings: [EPOCH_MICROS, FIRST_INSTANT - EPOCH_MICROS, LAST_INSTANT - EPOCH_MICROS],
      };
    case "string":
    case "binary":
      return partition ? undefined : { loop: "decodeBytes", settings: [] };
    case "decimal": {
      const width = widthOf(type);
      return width > 8
        ? undefined
        : { loop: "decodeDecimals", settings: [width, type.scale, 10n ** BigInt(type.precision)] };
    }
    default:
      return undefined;
  }
}
