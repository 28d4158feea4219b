/**
 * The loops that touch every cell, in AssemblyScript. As WebAssembly they are fast from their first call, where V8 takes
 * most of a short run to warm up the same loops in JavaScript. src/columnar/kernel.ts copies their input in and their
 * output out; they allocate nothing. See docs/adr/0015-a-webassembly-kernel.md.
 */
export { packBits, unpackBits } from "./bits";
export { checksums } from "./checksums";
export { decodeBooleans, decodeBytes, decodeDecimals, decodeInt32s, decodeInt64s } from "./decode";
export { groupRows, numberCells } from "./distinct";
export { bytesExtremes, int32Extremes, int64Extremes } from "./extremes";
