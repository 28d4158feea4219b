import { Column, copyBytes, evenOffsets } from "./column.js";

/** In place of a source row: the edited row is left out. */
export const DROP = -1;

/**
 * `column` with each of its `edited` rows, which ascend, replaced by the row of `source` that `sources` gives.
 * It is `column` itself if that changes nothing.
 */
export function splice(column: Column, edited: Int32Array, sources: Int32Array, source: Column): Column {
  const drops = sources.includes(DROP);
  if (!drops && sameCells(column, edited, sources, source)) return column;
  if (!drops && column.evenWidth > 0 && column.evenWidth === source.evenWidth) {
    const bytes = Buffer.from(column.data);
    const copy = new Column(bytes, evenOffsets(column.evenWidth, column.rows), column.evenWidth);
    overwrite(copy, edited, sources, source);
    return copy;
  }
  const offsets = new Uint32Array(column.rows + 1 - sources.filter((row) => row === DROP).length);
  const spliced = new Column(Buffer.allocUnsafe(splicedLength(column, edited, sources, source)), offsets);
  interleave(spliced, column, edited, sources, source);
  return spliced;
}

function sameCells(column: Column, edited: Int32Array, sources: Int32Array, source: Column): boolean {
  for (let i = 0; i < edited.length; i++) if (!column.sameCell(edited[i], source, sources[i])) return false;
  return true;
}

function overwrite({ view, evenWidth }: Column, edited: Int32Array, sources: Int32Array, source: Column): void {
  for (let i = 0; i < edited.length; i++)
    copyBytes(source.view, source.offsets[sources[i]], evenWidth, view, edited[i] * evenWidth);
}

function splicedLength({ data, offsets }: Column, edited: Int32Array, sources: Int32Array, source: Column): number {
  let length = data.length;
  for (let i = 0; i < edited.length; i++) {
    length -= offsets[edited[i] + 1] - offsets[edited[i]];
    if (sources[i] !== DROP) length += source.offsets[sources[i] + 1] - source.offsets[sources[i]];
  }
  return length;
}

function interleave(out: Column, column: Column, edited: Int32Array, sources: Int32Array, source: Column): void {
  let written = 0;
  const copy = ({ view, offsets }: Column, start: number, end: number): void => {
    const at = out.offsets[written];
    copyBytes(view, offsets[start], offsets[end] - offsets[start], out.view, at);
    for (let row = start + 1; row <= end; row++) out.offsets[++written] = at + offsets[row] - offsets[start];
  };
  let next = 0;
  for (let i = 0; i < edited.length; i++) {
    copy(column, next, edited[i]);
    if (sources[i] !== DROP) copy(source, sources[i], sources[i] + 1);
    next = edited[i] + 1;
  }
  copy(column, next, column.rows);
}
