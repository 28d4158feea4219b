/** What the DDL between two analyses of a union means for each tenant. */

import { isDeepStrictEqual } from "node:util";
import { aspectOf, type Fingerprint } from "../postgres/catalog/fingerprint.js";
import type { Analysis, SourceRelation } from "./analysis.js";
import { redefinition } from "./migrations.js";
import { ownerOf, relationsOf, type Tenant } from "./union.js";

/** Several steps of a turn ask for the same pair. */
const judged = new WeakMap<Analysis, { before: Analysis; stale: string[] }>();

/** The tenants that came or went, or whose rows may have changed with no change in the slot. None unless both are unions. */
export function staleTenants(before: Analysis | undefined, after: Analysis): string[] {
  if (!before?.union || !after.union || before === after) return [];
  if (judged.get(after)?.before !== before) {
    const [were, are] = [before, after].map(asMirrors);
    const stale = [...new Set([...were.keys(), ...are.keys()])].filter((schema) => {
      const [was, is] = [were.get(schema), are.get(schema)];
      return !was || !is || !hasSameTables(was, is) || redefinition(was, is) !== undefined;
    });
    judged.set(after, { before, stale });
  }
  return judged.get(after)?.stale ?? [];
}

export function newTenants(before: Analysis | undefined, after: Analysis): string[] {
  const known = new Set(before?.union?.tenants.map(({ schema }) => schema));
  return after.union?.tenants.flatMap(({ schema }) => (known.has(schema) ? [] : schema)) ?? [];
}

/** A union's analysis with the catalog entries of only these tenants. Any other analysis stays as it is. */
export function withTenants(analysis: Analysis, schemas: Set<string>): Analysis {
  const { union, objects, fingerprint } = analysis;
  if (!union) return analysis;
  const tenants = union.tenants.filter(({ schema }) => schemas.has(schema));
  const relations = tenants.flatMap(({ relations, composites = [] }) => [...relations, ...composites]);
  const types = tenants.flatMap(({ types = [] }) => types);
  const owners = new Set<number | undefined>([...relations, ...types]);
  const kept = Object.entries(fingerprint).filter(
    ([key]) => /^(session$|function )/.test(key) || owners.has(ownerOf(key)),
  );
  return { ...analysis, objects: { ...objects, relations, types }, fingerprint: Object.fromEntries(kept) };
}

/** A mirror has steps of its own for partitions that come, go or are emptied. A tenant is compared instead. */
function hasSameTables(was: Analysis, is: Analysis): boolean {
  const tables = ({ relations, fingerprint }: Analysis): unknown[] =>
    relations.map(({ oid }) => [oid, aspectOf(fingerprint, "storage", oid), aspectOf(fingerprint, "partitions", oid)]);
  return isDeepStrictEqual(tables(was), tables(is));
}

/** Each tenant as the `table:` entry that would mirror it. */
function asMirrors(analysis: Analysis): Map<string, Analysis> {
  const { table, tenants } = analysis.union as NonNullable<Analysis["union"]>;
  const families = relationsOf(tenants, analysis.relations);
  const prints = new Map<number | undefined, Fingerprint>();
  for (const [key, value] of Object.entries(analysis.fingerprint)) {
    const oid = ownerOf(key);
    prints.set(oid, Object.assign(prints.get(oid) ?? {}, { [key]: value }));
  }
  const asMirror = (
    { schema, relations: oids, types = [], composites = [] }: Tenant,
    relations: SourceRelation[],
  ): Analysis => {
    return {
      ...analysis,
      union: undefined,
      origin: { schema, name: table, columns: relations[0].columns },
      relations,
      objects: { ...analysis.objects, relations: [...oids, ...composites], types },
      fingerprint: Object.assign({}, ...[...oids, ...composites, ...types].map((oid) => prints.get(oid))),
      rules: [],
    };
  };
  return new Map(tenants.map((tenant, place) => [tenant.schema, asMirror(tenant, families[place])]));
}
