import { firstDifference } from "../postgres/catalog/fingerprint.js";
import type { MvccSnapshot } from "../postgres/snapshot.js";
import { readable } from "../postgres/sql.js";
import type { Analysis } from "../query/analysis.js";
import type { Reason } from "../query/reason.js";
import type { Job } from "./job.js";
import type { Strategy } from "./report.js";

export interface Decision extends Partial<Reason> {
  strategy: Strategy;
  /** Make checksums again from the lake's values. */
  audit?: boolean;
}

/** `--full`, as it applies to one table. */
export interface Request {
  full?: boolean;
  where?: string;
}

/** How to bring a table in step. Anything short of certainty about the changed keys means comparing it all. */
export function chooseStrategy(job: Job, snapshot: MvccSnapshot, { full, where }: Request = {}): Decision {
  const { table, config } = job;
  if (!table.exists) return { strategy: "initial" };
  if (full && !where) return { strategy: "reconcile", reason: "--full was given", audit: true };
  if (table.drift) return { strategy: "reconcile", reason: table.drift, audit: true };
  const reason = sourceReason(job, snapshot);
  if (reason) return { strategy: "reconcile", ...reason, audit: full };
  return { strategy: config.mode === "window" ? "window" : "incremental" };
}

/** Why the slot's keys are not the whole of what changed in the source, if they are not. */
function sourceReason(job: Job, snapshot: MvccSnapshot): Reason | undefined {
  const { config, changes } = job;
  if (config.mode === "full") return { reason: "its mode is full" };
  // A new partition, a GRANT or a reload by TRUNCATE is no reason to touch the history.
  if (config.mode === "window") return reshaped(job) ? redefinition(job) : undefined;
  if (changes.truncated) return changes.unknown;
  return redefinition(job) ?? everyRunReason(job) ?? job.gap ?? changes.unknown ?? lateCommit(job, snapshot);
}

export function everyRunReason({ analysis, unpublished }: Job): Reason | undefined {
  return analysis.blindSpots[0] ?? unpublished[0];
}

/** What may have changed the result with no row event. */
export function redefinition({ saved, analysis }: Job): Reason | undefined {
  if (!saved) return undefined;
  if (saved.analysis.definition !== analysis.definition) return { reason: "its query or its configuration changed" };
  const key = firstDifference(saved.analysis.fingerprint, analysis.fingerprint);
  if (!key) return undefined;
  const [kind, id] = key.split(/ (.*)/s);
  const relation = [...saved.analysis.relations, ...analysis.relations].find(({ oid }) => String(oid) === id);
  const name = relation ? readable(relation) : "a type that it uses";
  const reasons: Record<string, string> = {
    storage: `${name} was truncated, rewritten or replaced`,
    function: `the function ${id}() changed`,
    name: `the name ${id} now stands for another table`,
    expressions: "a cast, operator, collation or setting that it may use changed",
    session: "the role, its search_path, its datestyle or the server's major version changed",
  };
  return { reason: reasons[kind] ?? `the definition of ${name} changed` };
}

function reshaped({ saved, analysis }: Job): boolean {
  const shape = ({ definition, columns, key }: Analysis): string => JSON.stringify([definition, columns, key]);
  return saved !== undefined && shape(saved.analysis) !== shape(analysis);
}

function lateCommit({ saved }: Job, snapshot: MvccSnapshot): Reason | undefined {
  if (!saved?.awaited.some((xid) => snapshot.sees(xid))) return undefined;
  return { reason: "a transaction that was open when following began has ended, and the slot may lack its changes" };
}
