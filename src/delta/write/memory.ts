/** The bytes of rows that a write may hold in each of its buffers. */
export interface MemoryBudget {
  /** Source rows that are matched with the lake in one pass. */
  round: number;
  /** Updated rows that wait to take their old rows' places. Any more go to new files. */
  replacements: number;
  /** Rows that wait to fill a row group, over all partitions. Past it the fullest are written early. */
  partitions: number;
  /** The part of the memory that these are, from 0 to 1. */
  share: number;
}

/** `share`, from 0 to 1, is this write's part of the memory when several run side by side. */
export function memoryBudget(share = 1): MemoryBudget {
  const megabytes = (count: number): number => Math.max(1, count * share) * 2 ** 20;
  return { round: megabytes(24), replacements: megabytes(32), partitions: megabytes(48), share };
}
