/**
 * What the DDL between two analyses means for rows that the slot does not mention. A reconcile is skipped only where
 * no such row can have changed; docs/migrations.md gives the reason for each kind.
 */

import { isDeepStrictEqual } from "node:util";
import { type Aspect, aspectOf, DAY_KEY, differences, isAspect, isTrace } from "../postgres/catalog/fingerprint.js";
import { keepsMeaning } from "../postgres/catalog/meaning.js";
import type { Alteration } from "../postgres/decoding/decoder.js";
import { readable } from "../postgres/sql.js";
import type { Analysis, SourceRelation } from "./analysis.js";
import { describeChange } from "./catalog-changes.js";
import type { Rule } from "./follow.js";
import { lostPartitions, wordsOf } from "./lost-partitions.js";
import type { Reason } from "./reason.js";
import { ownerOf } from "./union.js";

/** Why the query's result may differ beyond the slot's changes and the partitions or tenants that came or went, if it may. */
export function redefinition(before: Analysis, after: Analysis): string | undefined {
  if (before === after) return undefined;
  if (before.union && after.union) return unionRedefinition(before, after);
  if (before.definition !== after.definition) return "its query or its configuration changed";
  const zones = zoneChange(before, after);
  if (zones) return zones;
  if (after.fingerprint.money && !before.fingerprint.money) return describeChange(before, "money");
  const lost = new Set(lostPartitions(before, after).map(({ oid }) => oid));
  for (const key of differences(before.fingerprint, after.fingerprint)) {
    if (lost.size > 0 && concernsOnly(lost, key, after)) continue;
    const [kind, id] = key.split(" ");
    if (isTrace(key) || kind === "constraints" || (kind !== "columns" && meansTheSame(before, after, key))) continue;
    const [old, now] = [before, after].map(({ relations }) => relations.find(({ oid }) => oid === Number(id)));
    const judge = kind === "columns" ? columnChange : kind === "partitions" ? partitionChange : undefined;
    const change = judge && old && now ? judge(before, after, old, now) : describeChange(before, key);
    if (change) return change;
  }
  const attached = lost.size > 0 ? undefined : knownPartition(before, after);
  return attached ?? unsafeNewColumn(before, after) ?? ruleChange(before, after);
}

/** Whether a key of the fingerprint is about those partitions, or about which there are. The SQL names none of them. */
function concernsOnly(lost: Set<number>, key: string, { origin }: Analysis): boolean {
  const [kind, id] = key.split(/ (.*)/s);
  if (kind === "name") return id !== origin?.name;
  return kind === "partitions" || (isAspect(kind) && lost.has(Number(id)));
}

/** Why every tenant of a union must be compared, if it must. */
function unionRedefinition(before: Analysis, after: Analysis): string | undefined {
  const [old, now] = [before, after].map(({ columns, key }) => key.map((index) => columns[index].name));
  const shared = redefinition(sharedPart(before, after), sharedPart(after, before));
  if (shared) return shared;
  if (!isDeepStrictEqual(old, now)) return "the key of its tenants changed";
  // Checksums cover the columns in their order, and outlast only new ones at the end.
  const changed = before.columns.find(
    ({ name, type }, index) =>
      after.columns[index]?.name !== name || !isDeepStrictEqual(after.columns[index].type, type),
  );
  if (!changed) return undefined;
  const isRetyped = after.columns.some(({ name }) => name === changed.name);
  return isRetyped ? `the column ${changed.name} was retyped` : `no tenant has the column ${changed.name} any more`;
}

/** A union with no tenant: the settings, the session and the zone. What only `other` depends on is left out. */
function sharedPart(analysis: Analysis, other: Analysis): Analysis {
  const isShared = (key: string): boolean => !ownerOf(key) && key !== "placement" && key in other.fingerprint;
  const fingerprint = Object.fromEntries(Object.entries(analysis.fingerprint).filter(([key]) => isShared(key)));
  return { ...analysis, union: undefined, fingerprint, relations: [], rules: [] };
}

/** In words, if the time zone has changed and the query's result can depend on it. */
export function zoneChange({ timeZone }: Analysis, after: Analysis): string | undefined {
  const changed = after.readsTimeZone && after.timeZone !== timeZone;
  return changed ? `the time zone went from ${timeZone} to ${after.timeZone}` : undefined;
}

/** Postgres reads the text `today` as a date, so a row that holds it has another value each day. */
export function dayChange(before: Analysis, after: Analysis): Reason | undefined {
  const day = before.fingerprint[DAY_KEY];
  if (day === undefined || day === after.fingerprint[DAY_KEY]) return undefined;
  return {
    reason: "a new day has begun, and the query reads dates from text, which may say today",
    remedy: "Read them with to_date() or to_timestamp(), which take no such word.",
  };
}

/** The tables that joined the query's sources as partitions or children, with whatever rows they had. */
export function newPartitions(before: Analysis | undefined, after: Analysis): SourceRelation[] {
  if (!before || before === after) return [];
  const known = new Set(before.relations.map(({ oid }) => oid));
  return after.relations.filter(({ oid }) => !known.has(oid));
}

/** Those of `after` that are read whole, so that their changes in the slot do not matter. */
export function unseenPartitions(before: Analysis | undefined, after: Analysis): SourceRelation[] {
  const lost = new Set(lostPartitions(before, after).map(({ oid }) => oid));
  return [...newPartitions(before, after), ...after.relations.filter(({ oid }) => lost.has(oid))];
}

export function partitionsChanged(before: Analysis | undefined, after: Analysis): boolean {
  return newPartitions(before, after).length + lostPartitions(before, after).length > 0;
}

/** What DDL may have done to a source table, and undone again, in a way that hides changes to `columns`. */
export function alterationOf(
  before: Analysis | undefined,
  after: Analysis,
  { oid, columns: all }: SourceRelation,
  columns: string[],
): Alteration | undefined {
  if (!before || before === after || aspectOf(before.fingerprint, "table-trace", oid) === undefined) return undefined;
  const differs = (aspect: Aspect, place = 0): boolean =>
    wordsOf(before, aspect, oid)[place] !== wordsOf(after, aspect, oid)[place];
  const alteration = {
    schemaName: differs("schema-trace"),
    identity: differs("table-trace"),
    columnNames: columns.some((name) => differs("column-trace", all.indexOf(name))),
  };
  return Object.values(alteration).includes(true) ? alteration : undefined;
}

/** The lake must also hold the values as it did: in the same types, and under keys that are as exact. */
function meansTheSame(before: Analysis, after: Analysis, key: string): boolean {
  const forms = ({ columns, key }: Analysis): string[] =>
    columns.map(({ name, type, exact }, place) => JSON.stringify([name, type, key.includes(place) && exact]));
  if (!keepsMeaning(before.objects.meaning, after.objects.meaning, key)) return false;
  const kept = new Set(forms(after));
  return forms(before).every((form) => kept.has(form));
}

/** A new type that reads the same bytes the same way is harmless, and so is a new column that the SQL does not name. */
function columnChange(before: Analysis, after: Analysis, old: SourceRelation, now: SourceRelation): string | undefined {
  const name = readable(now);
  const [was, is] = [wordsOf(before, "columns", old.oid), wordsOf(after, "columns", now.oid)];
  const changed = old.columns.find((_, place) => was[place] !== is[place]);
  if (changed !== undefined && !meansTheSame(before, after, `columns ${old.oid}`)) {
    const what = now.columns.includes(changed) ? "was retyped or replaced" : "was dropped or renamed";
    return `the column ${changed} of ${name} ${what}`;
  }
  const used = now.columns.slice(was.length).find((column) => after.namedColumns?.includes(column) ?? true);
  return used === undefined ? undefined : `${name} has a new column, ${used}, which the query may use`;
}

/** A `table:` entry selects new columns. Every older row must be null in them, in each partition and child. */
function unsafeNewColumn(before: Analysis, after: Analysis): string | undefined {
  const added = after.origin?.columns.filter((name) => !before.origin?.columns.includes(name)) ?? [];
  for (const old of added.length > 0 ? before.relations : []) {
    const { columns } = after.relations.find(({ oid }) => oid === old.oid) ?? old;
    const words = wordsOf(after, "columns", old.oid);
    const filled = added.find((name) => old.columns.includes(name) || words[columns.indexOf(name)]?.endsWith("+"));
    if (filled !== undefined) return `the new column ${filled} of ${readable(old)} has a value in the existing rows`;
  }
  return undefined;
}

function partitionChange(before: Analysis, after: Analysis, { oid }: SourceRelation): string | undefined {
  const kept = new Set(wordsOf(after, "partitions", oid));
  const gone = wordsOf(before, "partitions", oid).find((word) => !kept.has(word));
  const partition = before.relations.find((relation) => relation.oid === Number.parseInt(gone ?? "", 10));
  return gone && `the partition ${partition ? readable(partition) : "of one of its sources"} was detached or dropped`;
}

/** A table that the query read already is not among the `newPartitions`, but its rows now come by one more way. */
function knownPartition(before: Analysis, after: Analysis): string | undefined {
  const known = new Map(before.relations.map((relation) => [relation.oid, relation]));
  for (const parent of after.relations) {
    const had = new Set(wordsOf(before, "partitions", parent.oid));
    const added = wordsOf(after, "partitions", parent.oid).filter((word) => !had.has(word));
    const child = added.map((word) => known.get(Number.parseInt(word, 10))).find(Boolean);
    if (child) return `${readable(child)}, which the query reads, was attached to ${readable(parent)}`;
  }
  return undefined;
}

/** Rules may rest on constraints. Their lists of partitions may grow, and digests are not needed. */
function ruleChange(before: Analysis, after: Analysis): string | undefined {
  const essence = ({ relations: _relations, digests: _digests, ...rule }: Rule): Partial<Rule> =>
    // Digests may add columns. That matters only to a backlog, which no outdated analysis has.
    before.outdated && rule.derived ? { ...rule, columns: undefined } : rule;
  const [was, is] = [before, after].map(({ rules }) => JSON.stringify(rules.map(essence), withoutWidths));
  if (was === is) return undefined;
  if (before.outdated) return "an earlier pg2delta followed its sources by other rules";
  return "a constraint or a type changed on which the following of its sources rests";
}

/** A link index holds its values as text of any length, and a lookup treats varchar as text. */
function withoutWidths(key: string, value: unknown): unknown {
  if (key === "label" || key === "modifiers") return undefined;
  if (key !== "derived" || !value) return value;
  return JSON.stringify(value, (_, it) =>
    it?.form === "relabel"
      ? it.args[0]
      : it?.schema === "pg_catalog" && it.name === "varchar"
        ? { ...it, name: "text" }
        : it,
  );
}
