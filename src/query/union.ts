/**
 * A union is one table of many schemas, its tenants, as one query. The first column names the tenant, and
 * leads the key if there is one. So no row ever moves between tenants, and each can be read and compared by itself.
 */

import type { TableConfig } from "../config/tables.js";
import type { Rule } from "./follow.js";

export interface Union {
  /** The table's name in every schema. */
  table: string;
  /** In the lake's order. */
  tenants: Tenant[];
  /** The columns whose type each tenant defines for itself. They are selected as text, which is how the lake has them. */
  printed: string[];
}

export interface Tenant {
  schema: string;
  /** Its table, and then the partitions or children of that. */
  relations: number[];
  /** As in `TableParts`. */
  types?: number[];
  composites?: number[];
  /** With `exclude`: the number of each of its table's columns, which outlasts a rename. */
  numbers?: number[];
}

/** A union's last rule follows no table. Its values name the tenants whose changed keys are not known. */
export function tenantRule({ union, rules }: { union?: Union; rules: Rule[] }): Rule | undefined {
  return union && rules.at(-1);
}

/** Each tenant's relations, its own table first. */
export function relationsOf<Table extends { oid: number }>(tenants: Tenant[], all: Table[]): Table[][] {
  const byOid = new Map(all.map((relation) => [relation.oid, relation]));
  return tenants.map(({ relations }) => relations.map((oid) => byOid.get(oid) as Table));
}

/** The oid of the relation or type that a key of the fingerprint is about, if it is about one. */
export function ownerOf(key: string): number | undefined {
  return Number(/^(?!collation )\S+ (\d+)$/.exec(key)?.[1]) || undefined;
}

/** The schemas of the tenants that read any of `relations`. */
export function tenantsOf({ union }: { union?: Union }, relations: { oid: number }[]): string[] {
  const oids = new Set(relations.map(({ oid }) => oid));
  return union?.tenants.filter((it) => it.relations.some((oid) => oids.has(oid))).map(({ schema }) => schema) ?? [];
}

/** Whether the analysis is of just the tenants that discovery has found. */
export function hasTenants({ union }: { union?: Union }, { tenants = [] }: TableConfig): boolean {
  const known = new Map(union?.tenants.map(({ schema, relations }) => [schema, relations[0]]));
  return known.size === tenants.length && tenants.every(({ schema, oid }) => known.get(schema) === oid);
}
