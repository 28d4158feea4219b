/** Memory for pages on their way to being compressed. It is reused, because each large buffer brings the next full garbage collection nearer. */

const SMALLEST = 16 * 2 ** 10;
const LARGEST = 8 * 2 ** 20;
const IDLE_MS = 2000;

/** By size, which is a power of two. */
const free = new Map<number, ArrayBufferLike[]>();
let idleTimer: NodeJS.Timeout | undefined;

function isPooled(length: number): boolean {
  return length >= SMALLEST && length <= LARGEST;
}

export function borrowPage(length: number): Buffer {
  if (!isPooled(length)) return Buffer.allocUnsafe(length);
  const size = 2 ** Math.ceil(Math.log2(length));
  return Buffer.from(free.get(size)?.pop() ?? new ArrayBuffer(size), 0, length);
}

/** Takes back what `borrowPage` gave, and frees it unless it is soon needed again. */
export function returnPage({ buffer, length }: Uint8Array): void {
  if (!isPooled(length)) return;
  free.set(buffer.byteLength, [...(free.get(buffer.byteLength) ?? []), buffer]);
  idleTimer = idleTimer?.refresh() ?? setTimeout(() => free.clear(), IDLE_MS).unref();
}
