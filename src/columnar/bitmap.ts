/** A set of row positions, one bit each. */
export class Bitmap {
  size = 0;
  #bits = new Uint8Array(0);

  has(position: number): boolean {
    const byte = position >>> 3;
    return byte < this.#bits.length && (this.#bits[byte] & (1 << (position & 7))) !== 0;
  }

  add(position: number): void {
    if (this.has(position)) return;
    const byte = position >>> 3;
    if (byte >= this.#bits.length) {
      const larger = new Uint8Array(2 * byte + 8);
      larger.set(this.#bits);
      this.#bits = larger;
    }
    this.#bits[byte] |= 1 << (position & 7);
    this.size++;
  }

  /** The positions from `start` up to `end`, ascending. */
  between(start = 0, end: number = Number.POSITIVE_INFINITY): number[] {
    const positions: number[] = [];
    const stop = Math.min(end, 8 * this.#bits.length);
    for (let position = start; position < stop; position++) {
      if (this.#bits[position >>> 3] === 0) position |= 7;
      else if (this.has(position)) positions.push(position);
    }
    return positions;
  }
}
