/** A table's configuration and analysis, in plain words. */

import { decodedRelations, type Plugin, rulesFor, unfollowed, unloggedColumn } from "../../capture/subscriptions.js";
import { pick } from "../../columnar/batch.js";
import type { TableConfig } from "../../config/tables.js";
import type { SchemaDiff } from "../../delta/schema/diff.js";
import { closingColumn } from "../../delta/schema/keep.js";
import { dataTypeOf } from "../../delta/schema/layout.js";
import { typeName } from "../../delta/schema/types.js";
import type { Relation } from "../../postgres/catalog/relations.js";
import { readable } from "../../postgres/sql.js";
import type { Analysis } from "../../query/analysis.js";
import { describeLookup } from "../../query/derive/describe.js";
import { describeLinkColumn } from "../../query/derive/link.js";
import type { Rule } from "../../query/follow.js";
import { numbersAsText } from "../../query/numbers-as-text.js";
import type { Reason } from "../../query/reason.js";
import { trustedTables, type Untraced } from "../../query/rules.js";
import { describeObstacle } from "../../query/tree/obstacles.js";
import { describeLimit } from "../../tables/hold.js";
import { followsSlot, type PreparedTable } from "../../tables/prepare.js";
import { type Duration, plural } from "../../units.js";
import { laterFaults } from "./later-settings.js";
import type { PlannedSource, TableEffect } from "./report.js";

export interface PlannedTable extends PreparedTable {
  /** From the lake table as it is now, if there is one. */
  schema?: SchemaDiff;
  plugin: Plugin;
  unpublished: Reason[];
  identityRemedies: Map<number, string>;
  /** What would make a change cost more than it should. */
  costs?: string[];
}

const EDGES = "; every run also reads the rows that crossed an edge of its filter";

export function effectOf(table: PlannedTable): TableEffect {
  const { config, analysis } = table;
  const names = (indexes: number[]): string[] => pick(analysis.columns, indexes).map(({ lakeName }) => lakeName);
  const always = followsSlot(table) ? [...analysis.blindSpots, ...table.unpublished] : [];
  const sometimes = followsSlot(table) && always.length === 0 ? triggers(table) : [];
  const upkeep = methodOf(table, always, sometimes);
  return {
    upkeep,
    key: names(analysis.key),
    tenants: analysis.union?.tenants.length,
    partition_by: names(analysis.partitionBy),
    writes: writes(table, upkeep, always) + (analysis.moving && always.length === 0 ? EDGES : "") + spacing(config),
    deletes: deletes(table) + guard(config),
    history: history(config),
    schema_changes:
      config.keep !== "current"
        ? `past rows follow in the same commit${config.union ? ", but for a renamed column" : ""}; a dropped column stays, and a type that cannot hold their values stops the table`
        : config.mode === "window"
          ? "added and dropped columns arrive in one commit; a retyped one stops the table until sync --full"
          : "a new column with no default is one commit of metadata; after other changes the table is reconciled, in one commit",
    columns: analysis.columns.map(({ name, lakeName, label, type }) => ({
      name,
      lake_name: lakeName,
      postgres_type: label,
      delta_type: typeName(dataTypeOf(type)),
    })),
    column_changes: [...columnChanges(table)],
    sources: analysis.relations.filter(({ kind }) => !"vp".includes(kind)).map((it) => sourceOf(analysis, it)),
    reconciles_always: always,
    reconciles_if: analysis.union
      ? sometimes.map((it) => ({ ...it, reason: `${it.reason} (then only that tenant)` }))
      : sometimes,
    risks: trustedTables(analysis).map(riskOf),
    warnings: [
      ...(config.model?.warnings ?? []),
      ...analysis.warnings,
      ...numbersAsText(config, analysis),
      ...laterFaults(table),
      ...(table.costs ?? []),
    ],
  };
}

function methodOf(table: PlannedTable, always: Reason[], sometimes: Reason[]): TableEffect["upkeep"] {
  const { config, analysis } = table;
  if (config.mode === "window") return "window";
  if (config.mode === "full" || always.length > 0) return "reconcile";
  if (sometimes.length === 0) return "incremental";
  return !analysis.appends &&
    decodedRelations(analysis).every((relation) => unfollowed(analysis, relation, table.plugin))
    ? "reconcile"
    : "mixed";
}

function triggers(table: PlannedTable): Reason[] {
  const { analysis } = table;
  const found = decodedRelations(analysis).flatMap((relation): Reason | Reason[] => {
    const reason = unfollowed(analysis, relation, table.plugin);
    if (reason) return reason;
    const missing = unloggedColumn(analysis, relation);
    if (missing === undefined) return [];
    return {
      reason: `a row of ${readable(relation)} was updated or deleted, since its replica identity lacks ${missing}`,
      remedy: table.identityRemedies.get(relation.oid),
    };
  });
  const inexact = pick(analysis.columns, analysis.key).find((column) => !column.exact);
  if (inexact && analysis.rules.some(mayBeInexact)) {
    found.push({
      reason: `a changed key matched no row, since equal values of ${inexact.name} (${inexact.label}) can be written differently`,
      remedy: "Cast the key to a type such as bigint, text or numeric with a scale.",
    });
  }
  return found;
}

function mayBeInexact({ derived, own, redundant }: Rule): boolean {
  return derived ? derived.some((lookup) => lookup.inexact) : !own && !redundant;
}

function sourceOf(analysis: Analysis, relation: Relation): PlannedSource {
  const rules = rulesFor(analysis, relation);
  const followed = rules.flatMap(({ columns, lookup, derived }) =>
    derived ? derived.map(describeLookup) : `${lookup ? "a lookup on " : ""}${columns.join(", ")}`,
  );
  const linked = rules.flatMap(({ link }) => link?.columns.map(describeLinkColumn) ?? []);
  const digested = rules.flatMap(({ digests }) => digests?.columns.at(-1)?.digestOf ?? []);
  return {
    table: readable(relation),
    followed_by: analysis.appends?.relations.includes(relation.oid) ? ["its inserted rows"] : [...new Set(followed)],
    ...(linked.length > 0 && { link_index: [...new Set(linked)] }),
    ...(digested.length > 0 && { digests: [...new Set(digested)] }),
  };
}

function riskOf({ table, obstacle }: Untraced): string {
  const { construct } = describeObstacle(obstacle);
  return `the follow rule for ${table} is taken on trust, since its rows cannot be traced through ${construct}`;
}

function writes({ config, analysis }: PlannedTable, upkeep: TableEffect["upkeep"], always: Reason[]): string {
  const extent = config.union && config.mode === "cdc" && always.length === 0 ? "that tenant" : "the whole query";
  const compares = `reads and compares ${extent}, and writes only the difference`;
  switch (upkeep) {
    case "incremental":
      return `only the changed keys are read again, and merged${config.union ? "; a tenant that comes, goes or is altered is compared by itself" : ""}`;
    case "mixed":
      return `${analysis.appends ? "inserted rows are appended, with no read of the table" : "most changes are merged by key"}; after those below, a run ${compares}`;
    case "reconcile":
      return `${config.mode === "full" || always.length > 0 ? "every run" : "after any change, a run"} ${compares}`;
    case "window": {
      const start =
        config.lookback.ms > 0 ? `${inWords(config.lookback)} before the newest value seen` : "the newest value seen";
      return `every run compares the rows whose ${config.watermark} is null or from ${start} onward; changes to older rows are missed`;
    }
  }
}

function deletes({ config }: PlannedTable): string {
  const closedAt = closingColumn(config.keep);
  const removal = config.deletion_vectors ? "by a deletion vector" : "by rewriting its file";
  const [what, how] = closedAt ? ["closed", `by a time in ${closedAt}`] : ["deleted", removal];
  if (config.mode !== "window") return `a row that the query no longer returns is ${what}, ${how}`;
  return `a row that is gone is ${what} only inside the window, ${how}; older rows stay`;
}

function spacing({ sync_every }: TableConfig): string {
  return sync_every ? `; a watch syncs it every ${inWords(sync_every)}` : "";
}

function guard({ max_deleted }: TableConfig): string {
  return max_deleted
    ? `; a version that would lose more than ${describeLimit(max_deleted)} waits for sync --allow-deletes`
    : "";
}

function history({ retain, change_feed, iceberg, keep }: TableConfig): string {
  const kept = retain === "forever" ? "forever" : `for ${inWords(retain)}`;
  const feed = (change_feed ? ", with a change data feed" : "") + (iceberg ? ", and published as Iceberg too" : "");
  const rows = { current: "", deleted: "deleted rows stay; ", history: "each state of a row that a run saw stays; " };
  return `${rows[keep]}one version for each run that changes it, readable ${kept}${feed}; states between runs are not kept`;
}

function* columnChanges({ schema }: PlannedTable): Generator<string> {
  for (const { from, to } of schema?.changes ?? []) {
    if (from && to && from.name !== to.name) yield `${from.name} is renamed ${to.name}`;
    if (from && to && from.type !== to.type) yield `${to.name} goes from ${from.type} to ${to.type}`;
    if (!from) yield `${to?.name} is added`;
    if (!to) yield `${from?.name} is dropped`;
  }
  for (const name of schema?.conversion?.newlyRetired ?? []) yield `${name} leaves the query, and stays in the table`;
}

function inWords({ count, unit }: Duration): string {
  return plural(count, unit);
}
