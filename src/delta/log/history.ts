import type { Storage } from "../../storage/storage.js";
import type { Action } from "./actions.js";
import { commitPath, readCommits } from "./files.js";

export interface HistoryEntry {
  version: number;
  /** ISO 8601, in UTC. */
  timestamp: string;
  /** These four are as the writer recorded them, if it did. */
  operation: string | null;
  engine: string | null;
  parameters: Record<string, unknown>;
  metrics: Record<string, unknown>;
  filesAdded: number;
  filesRemoved: number;
}

const PAGE = 16;

/** The commits from `version` back, newest first, as far as the log still holds them. */
export async function readHistory(storage: Storage, version: number, limit: number): Promise<HistoryEntry[]> {
  const entries: HistoryEntry[] = [];
  const oldest = Math.max(0, version - limit + 1);
  for (let last = version; last >= oldest && entries.length === version - last; last -= PAGE) {
    let page: HistoryEntry[] = [];
    for await (const commit of readCommits(storage, Math.max(oldest, last - PAGE + 1), last)) {
      page = commit.actions ? [await describe(storage, commit.version, commit.actions), ...page] : [];
    }
    entries.push(...page);
  }
  return entries;
}

async function describe(storage: Storage, version: number, actions: Action[]): Promise<HistoryEntry> {
  const info = actions.find((action) => action.commitInfo)?.commitInfo ?? {};
  const recorded = info.inCommitTimestamp ?? info.timestamp;
  const time = typeof recorded === "number" ? recorded : (await storage.stat(commitPath(version)))?.modified;
  const engine = info.engineInfo ?? info.clientVersion;
  return {
    version,
    timestamp: new Date(time ?? 0).toISOString(),
    operation: typeof info.operation === "string" ? info.operation : null,
    engine: typeof engine === "string" ? engine : null,
    parameters: info.operationParameters ?? {},
    metrics: info.operationMetrics ?? {},
    filesAdded: actions.filter((action) => action.add).length,
    filesRemoved: actions.filter((action) => action.remove).length,
  };
}
