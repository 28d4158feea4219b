/** A table's configuration and analysis, in plain words. */

import { decodedRelations, missingValue, rulesFor, unfollowed } from "../../capture/changes.js";
import { pick } from "../../columnar/batch.js";
import type { TableConfig } from "../../config/tables.js";
import { layoutFor } from "../../delta/schema/definition.js";
import { dataTypeOf } from "../../delta/schema/layout.js";
import { typeName } from "../../delta/schema/types.js";
import type { Relation } from "../../postgres/catalog/relations.js";
import { readable } from "../../postgres/sql.js";
import type { Analysis } from "../../query/analysis.js";
import type { Reason } from "../../query/reason.js";
import type { Job } from "../../sync/job.js";
import { type Duration, plural } from "../../units.js";
import { laterFaults } from "./later-settings.js";
import type { PlannedSource, TableEffect } from "./report.js";

export function effectOf(job: Job): TableEffect {
  const { config, analysis, followsSlot } = job;
  const names = (indexes: number[]): string[] => pick(analysis.columns, indexes).map(({ lakeName }) => lakeName);
  const always = followsSlot ? [...analysis.blindSpots, ...job.unpublished] : [];
  const sometimes = followsSlot && always.length === 0 ? triggers(job) : [];
  const upkeep = upkeepOf(job, always, sometimes);
  return {
    upkeep,
    key: names(analysis.key),
    partition_by: names(analysis.partitionBy),
    writes: writes(job, upkeep, always),
    deletes: deletes(job),
    history: history(config),
    schema_changes:
      config.mode === "window"
        ? "added and dropped columns arrive in one commit; a retyped one stops the table until sync --full"
        : "the table is reconciled, and takes its new columns in one commit",
    columns: analysis.columns.map(({ name, lakeName, label, type }) => ({
      name,
      lake_name: lakeName,
      postgres_type: label,
      delta_type: typeName(dataTypeOf(type)),
    })),
    column_changes: [...columnChanges(job)],
    sources: analysis.relations.filter(({ kind }) => !"vp".includes(kind)).map((it) => sourceOf(analysis, it)),
    reconciles_always: always,
    reconciles_if: sometimes,
    risks: analysis.risks,
    warnings: [...analysis.warnings, ...laterFaults(job)],
  };
}

function upkeepOf(job: Job, always: Reason[], sometimes: Reason[]): TableEffect["upkeep"] {
  const { config, analysis } = job;
  if (config.mode === "window") return "window";
  if (config.mode === "full" || always.length > 0) return "reconcile";
  if (sometimes.length === 0) return "incremental";
  return decodedRelations(analysis).every((relation) => unfollowed(job, relation)) ? "reconcile" : "mixed";
}

function triggers(job: Job): Reason[] {
  const { analysis } = job;
  const found = decodedRelations(analysis).flatMap((relation): Reason | Reason[] => {
    const reason = unfollowed(job, relation);
    if (reason) return reason;
    const columns = rulesFor(analysis, relation).flatMap((rule) => rule.columns);
    const missing = columns.find((column) => !relation.identity.includes(column));
    if (missing === undefined) return [];
    return {
      reason: `a row of ${readable(relation)} was updated or deleted, since its replica identity lacks ${missing}`,
      remedy: missingValue(relation, missing, "update").remedy,
    };
  });
  const loose = pick(analysis.columns, analysis.key).find((column) => !column.exact);
  if (loose && analysis.rules.some((rule) => !rule.own)) {
    found.push({
      reason: `a changed key matched no row, since equal values of ${loose.name} (${loose.label}) can be spelt differently`,
      remedy: "Cast the key to a type such as bigint, text or numeric with a scale.",
    });
  }
  return found;
}

function sourceOf(analysis: Analysis, relation: Relation): PlannedSource {
  const rules = rulesFor(analysis, relation);
  const followed = rules.map(({ columns, lookup }) => `${lookup ? "a lookup on " : ""}${columns.join(", ")}`);
  return { table: readable(relation), followed_by: followed };
}

function writes({ config }: Job, upkeep: TableEffect["upkeep"], always: Reason[]): string {
  const compares = "reads and compares the whole query, and writes only the difference";
  switch (upkeep) {
    case "incremental":
      return "only the changed keys are read again, and merged";
    case "mixed":
      return `most changes are merged by key; after those below, a run ${compares}`;
    case "reconcile":
      return `${config.mode === "full" || always.length > 0 ? "every run" : "after any change, a run"} ${compares}`;
    case "window": {
      const start =
        config.lookback.ms > 0 ? `${spell(config.lookback)} before the newest value seen` : "the newest value seen";
      return `every run compares the rows whose ${config.watermark} is null or from ${start} onward; changes to older rows are missed`;
    }
  }
}

function deletes({ config }: Job): string {
  const how = config.deletion_vectors ? "by a deletion vector" : "by rewriting its file";
  if (config.mode !== "window") return `a row that the query no longer returns is deleted, ${how}`;
  return `a row that is gone is deleted only inside the window, ${how}; older rows stay`;
}

function history({ retain, change_feed }: TableConfig): string {
  const kept = retain === "forever" ? "forever" : `for ${spell(retain)}`;
  const feed = change_feed ? ", with a change data feed" : "";
  return `one version for each run that changes it, readable ${kept}${feed}; states between runs are not kept`;
}

function* columnChanges({ table: { snapshot }, definition }: Job): Generator<string> {
  if (!snapshot) return;
  const before = new Map(snapshot.schema.fields.map(({ name, type }) => [name, typeName(type)]));
  for (const { name, type } of layoutFor(definition).fields) {
    const [old, now] = [before.get(name), typeName(dataTypeOf(type))];
    if (old !== now) yield old ? `${name} goes from ${old} to ${now}` : `${name} is added`;
    before.delete(name);
  }
  for (const name of before.keys()) yield `${name} is dropped`;
}

function spell({ count, unit }: Duration): string {
  return plural(count, unit);
}
