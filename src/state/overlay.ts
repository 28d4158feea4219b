/**
 * The difference between two sets of named records. A run moves every idle table's position alike, so the difference
 * for hundreds of tables is a few lines.
 */

type Fields = Record<string, unknown>;

/** In a change, null removes a field. */
export interface Overlay {
  /** The change to every record that is not listed. */
  most: Fields;
  others: { names: string[]; change: Fields }[];
}

interface Difference {
  before: object | undefined;
  change: Fields;
  /** Equal for equal changes. */
  id: string;
}

/** By the later record. Records are replaced and never edited, and a run saves them all after each table. */
const differences = new WeakMap<object, Difference>();

/** Every record of `base` must be in `now`. */
export function overlayOf<Item extends object>(base: Record<string, Item>, now: Record<string, Item>): Overlay {
  const groups = new Map<string, Overlay["others"][number]>();
  for (const [name, item] of Object.entries(now)) {
    const { id, change } = differenceOf(base[name], item);
    if (!groups.has(id)) groups.set(id, { names: [], change });
    groups.get(id)?.names.push(name);
  }
  const all = [...groups.values()].sort((a, b) => b.names.length - a.names.length);
  const largest = all.find(({ names }) => names[0] in base);
  return { most: largest?.change ?? {}, others: all.filter((group) => group !== largest) };
}

export function withOverlay<Item extends object>(base: Record<string, Item>, overlay: Overlay): Record<string, Item> {
  const changes = new Map(Object.keys(base).map((name) => [name, overlay.most]));
  for (const { names, change } of overlay.others) for (const name of names) changes.set(name, change);
  const result: Record<string, Item> = Object.create(null);
  for (const [name, change] of changes) {
    const item: Fields = { ...base[name], ...change };
    for (const field in change) if (change[field] === null) delete item[field];
    result[name] = item as Item;
  }
  return result;
}

function differenceOf(before: object | undefined, after: object): Difference {
  const known = differences.get(after);
  if (known && known.before === before) return known;
  const change = changeOf((before ?? {}) as Fields, after as Fields);
  const difference = { before, change, id: JSON.stringify([before !== undefined, change]) };
  differences.set(after, difference);
  return difference;
}

function changeOf(before: Fields, after: Fields): Fields {
  const change: Fields = {};
  for (const field in before) if (before[field] !== undefined && !(field in after)) change[field] = null;
  for (const field in after) {
    const [was, is] = [before[field], after[field]];
    if (was !== is && (typeof is !== "object" || JSON.stringify(was) !== JSON.stringify(is)))
      change[field] = is ?? null;
  }
  return change;
}
