/**
 * Memory for pages on their way to being compressed. It is shared, so that a thread can read it without a copy,
 * and reused, because each large buffer brings the next full garbage collection nearer.
 */

const SMALLEST = 16 * 2 ** 10;
const LARGEST = 8 * 2 ** 20;

/** By size, which is a power of two. */
const free = new Map<number, SharedArrayBuffer[]>();

export function borrowPage(length: number): Buffer {
  if (length < SMALLEST || length > LARGEST) return Buffer.allocUnsafe(length);
  const size = 2 ** Math.ceil(Math.log2(length));
  return Buffer.from(free.get(size)?.pop() ?? new SharedArrayBuffer(size), 0, length);
}

export function returnPage({ buffer }: Uint8Array): void {
  if (buffer instanceof SharedArrayBuffer)
    free.set(buffer.byteLength, [...(free.get(buffer.byteLength) ?? []), buffer]);
}

export function emptyPagePool(): void {
  free.clear();
}
