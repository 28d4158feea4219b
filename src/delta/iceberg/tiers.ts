/**
 * Decides which manifests a snapshot writes again, without reading any. Each holds the files of a stretch of time, and
 * its name has the end of that stretch and a digest of those files. So Delta's live files alone tell which are out of
 * date, however many commits have passed and whoever made them.
 */
import { digest } from "../../digest.js";

/** A change to one file costs writing this many entries again, whatever the table's size. */
export const MOST_ENTRIES = 256;

export interface Member {
  /** When its data file was written, which no later commit changes. */
  time: number;
  key: string;
}

/** The files of one manifest of the next snapshot. */
export interface Tier<Item, Old> {
  members: Item[];
  /** The end of its stretch. */
  until: number;
  /** The manifests that held them. */
  sources: Old[];
  /** Whether that is one manifest, which stays as it is. */
  kept: boolean;
}

/** The part of a manifest's name that `planTiers` reads. */
export function labelOf({ members, until }: Pick<Tier<Member, unknown>, "members" | "until">): string {
  return `${until}-${digest(members.map(({ key }) => key))}`;
}

/** `manifests` are in the order that the last call gave them. */
export function planTiers<Item extends Member, Old extends { label: string }>(
  members: Item[],
  manifests: Old[],
): Tier<Item, Old>[] {
  const sorted = members.toSorted((a, b) => a.time - b.time || (a.key < b.key ? -1 : 1));
  const tiers: Tier<Item, Old>[] = [];
  const add = (tier: Tier<Item, Old>): void => {
    const last = tiers.at(-1);
    const [older, newer] = [last?.members.length ?? 0, tier.members.length];
    // Neighbours of like size are joined, so each entry is written a few times, and few manifests are small.
    if (!last || older > 2 * newer || older + newer > MOST_ENTRIES) tiers.push(tier);
    else {
      tiers.pop();
      const [members, sources] = [last.members.concat(tier.members), last.sources.concat(tier.sources)];
      add({ members, sources, until: tier.until, kept: false });
    }
  };
  let next = 0;
  const takeUntil = (until: number): Item[] => {
    const first = next;
    while (next < sorted.length && sorted[next].time <= until) next++;
    return sorted.slice(first, next);
  };
  /** Files of one moment cannot be parted. */
  const addFullTiers = (until: number): void => {
    while (sorted[next + MOST_ENTRIES]?.time <= until && sorted[next + MOST_ENTRIES - 1].time < until) {
      const { time } = sorted[next + MOST_ENTRIES - 1];
      add({ members: takeUntil(time), until: time, sources: [], kept: false });
    }
  };
  for (const manifest of manifests) {
    const [first, until] = [next, Number.parseInt(manifest.label, 10)];
    const tier = { members: takeUntil(until), until, sources: [manifest] };
    if (labelOf(tier) === manifest.label) add({ ...tier, kept: true });
    else {
      // A writer whose clock is behind may have put many files in an old stretch.
      next = first;
      addFullTiers(until);
      add({ ...tier, members: takeUntil(until), kept: false });
    }
  }
  if (next < sorted.length) {
    const { time: until } = sorted[sorted.length - 1];
    addFullTiers(until);
    add({ members: takeUntil(until), until, sources: [], kept: false });
  }
  return tiers;
}
