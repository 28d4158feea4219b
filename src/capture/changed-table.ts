import type { PreparedTable } from "../tables/prepare.js";
import type { KeySet } from "./key-set.js";
import type { LinkIndex } from "./link-index.js";
import type { PendingChanges } from "./pending.js";

export type ChangedTable = PreparedTable & { changes: PendingChanges };

/** For each link index that the changes outdate, the keys of its rows that differ from the source's. */
export type OutdatedLinks = Map<LinkIndex, KeySet>;
