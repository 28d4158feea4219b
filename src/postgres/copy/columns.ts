/**
 * The commonest types, decoded a column at a time, in loops so small that V8 compiles them early and well. They give
 * the same cells as values.ts, which has every type and takes over where these give up.
 */
import { copyBytes } from "../../columnar/column.js";
import { type ColumnType, widthOf } from "../../columnar/types.js";
import { EPOCH_DAYS, EPOCH_HIGH, EPOCH_LOW, FIRST_DAY, LAST_DAY, ORDINARY_HIGH, smallUnits } from "./values.js";

/** One field of each row of a block, on its way to a column. */
export interface Transfer {
  wire: DataView;
  /** Where the field starts in each row. The decoder fills `next` with where the one after it does. */
  starts: Uint32Array;
  next: Uint32Array;
  /** The column. No cell here is longer than its field. */
  cells: DataView;
  offsets: Uint32Array;
}

/** False if it met a value that needs more care. */
export type ColumnDecoder = (transfer: Transfer) => boolean;

const INT32_LIMIT = 2 ** 31 - 1;

export function columnDecoder(type: ColumnType, { partition = false } = {}): ColumnDecoder | undefined {
  switch (type.kind) {
    case "boolean":
      return booleans;
    case "integer":
    case "float":
      return (transfer) => int32s(transfer, 0, -INT32_LIMIT - 1, INT32_LIMIT);
    case "date":
      return (transfer) => int32s(transfer, EPOCH_DAYS, FIRST_DAY - EPOCH_DAYS, LAST_DAY - EPOCH_DAYS);
    case "long":
    case "double":
      return int64s;
    case "timestamp":
    case "timestamp_ntz":
      return timestamps;
    case "string":
    case "binary":
      return partition ? undefined : byteArrays;
    case "decimal": {
      const width = widthOf(type);
      return width > 8 ? undefined : (transfer) => decimals(transfer, width, 10 ** type.precision, type.scale);
    }
    default:
      return undefined;
  }
}

function booleans({ wire, starts, next, cells, offsets }: Transfer): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    if (wire.getInt32(at - 4) >= 0) cells.setUint8(to++, wire.getUint8(at++));
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}

function int32s({ wire, starts, next, cells, offsets }: Transfer, shift: number, min: number, max: number): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    if (wire.getInt32(at - 4) >= 0) {
      const value = wire.getInt32(at);
      if (value < min || value > max) return false;
      cells.setInt32(to, value + shift, true);
      at += 4;
      to += 4;
    }
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}

function int64s({ wire, starts, next, cells, offsets }: Transfer): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    if (wire.getInt32(at - 4) >= 0) {
      cells.setInt32(to, wire.getInt32(at + 4), true);
      cells.setInt32(to + 4, wire.getInt32(at), true);
      at += 8;
      to += 8;
    }
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}

function timestamps({ wire, starts, next, cells, offsets }: Transfer): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    if (wire.getInt32(at - 4) >= 0) {
      const high = wire.getInt32(at);
      if (high <= -ORDINARY_HIGH || high >= ORDINARY_HIGH) return false;
      const low = (wire.getInt32(at + 4) + EPOCH_LOW) | 0;
      const carry = low >= 0 && low < EPOCH_LOW ? 1 : 0;
      cells.setInt32(to, low, true);
      cells.setInt32(to + 4, high + EPOCH_HIGH + carry, true);
      at += 8;
      to += 8;
    }
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}

function decimals(
  { wire, starts, next, cells, offsets }: Transfer,
  width: number,
  limit: number,
  scale: number,
): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    const length = wire.getInt32(at - 4);
    if (length >= 0) {
      const units = smallUnits(wire, at, scale);
      if (!(Math.abs(units) < limit)) return false;
      cells.setInt32(to, units, true);
      if (width === 8) cells.setInt32(to + 4, Math.floor(units / 2 ** 32), true);
      at += length;
      to += width;
    }
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}

function byteArrays({ wire, starts, next, cells, offsets }: Transfer): boolean {
  for (let row = 0, to = 0; row < starts.length; row++) {
    let at = starts[row] + 4;
    const length = wire.getInt32(at - 4);
    if (length >= 0) {
      cells.setInt32(to, length, true);
      copyBytes(wire, at, length, cells, to + 4);
      at += length;
      to += 4 + length;
    }
    next[row] = at;
    offsets[row + 1] = to;
  }
  return true;
}
