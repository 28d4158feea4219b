/** Large buffers are reused, because new memory is slow to touch and brings the next full garbage collection nearer. */

const SMALLEST = 16 * 2 ** 10;
const LARGEST = 8 * 2 ** 20;
const IDLE_MS = 2000;

/** By size, which is a power of two. */
const free = new Map<number, ArrayBufferLike[]>();
let idleTimer: NodeJS.Timeout | undefined;

function isPooled(length: number): boolean {
  return length >= SMALLEST && length <= LARGEST;
}

export function borrowBuffer(length: number): Buffer {
  if (!isPooled(length)) return Buffer.allocUnsafe(length);
  const size = 2 ** Math.ceil(Math.log2(length));
  return Buffer.from(free.get(size)?.pop() ?? Buffer.allocUnsafeSlow(size).buffer, 0, length);
}

/** Takes back what `borrowBuffer` gave, and frees it unless it is soon needed again. */
export function returnBuffer({ buffer, length }: Uint8Array): void {
  if (!isPooled(length)) return;
  free.set(buffer.byteLength, [...(free.get(buffer.byteLength) ?? []), buffer]);
  idleTimer = idleTimer?.refresh() ?? setTimeout(() => free.clear(), IDLE_MS).unref();
}
