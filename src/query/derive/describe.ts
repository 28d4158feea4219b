/** Lookups in words, for `plan`. */
import { inStatement, type QualifiedName, readable } from "../../postgres/sql.js";
import { type Constant, isNull, operandsOf, rewrite, type Term } from "../tree/terms.js";
import type { Lookup } from "./lookup.js";
import { termSql } from "./lookup-sql.js";

/** Such as `id to public.track (album_id), which gives track.track_id`. */
export function describeLookup({ hops, key, columns }: Lookup): string {
  if (key.every(isNull)) return "the null key";
  const list = (terms: Term[], qualify: boolean): string => {
    const prefix = (occurrence: number): string =>
      qualify && occurrence > 0 ? `${readable(hops[occurrence - 1].table.name)}.` : "";
    return terms.map((term) => plainSql(term, prefix)).join(", ");
  };
  const steps = hops.map(({ table, on }) => {
    const [known, sought] = [on.map((match) => match.known), on.map((match) => match.sought)];
    return `${list(known, true)} to ${readable(table)} (${list(sought, false)})`;
  });
  const given = `${list(key, true)}${columns ? " (part of the key)" : ""}`;
  return steps.length > 0 ? `${steps.join(", then ")}, which gives ${given}` : given;
}

/** As a person would write the term. `prefix` comes before each column of an occurrence. */
export function plainSql(term: Term, prefix: (occurrence: number) => string = () => ""): string {
  const name = (it: QualifiedName): string => readable(it.schema === "pg_catalog" ? it.name : it);
  return termSql(withoutIdleCasts(operandsOf(term, "relabel")?.[0] ?? term), {
    column: (it) => prefix(it.occurrence) + inStatement(it.name),
    constant,
    name,
    operator: (it) => it.name,
  });
}

/** Postgres makes text of a varchar that is passed to a function. Elsewhere an index without the cast would be another. */
function withoutIdleCasts(term: Term): Term {
  const bare = (argument: Term): Term => {
    const [inner] = operandsOf(argument, "relabel") ?? [];
    return inner?.type.name === "varchar" && argument.type.name === "text" ? inner : argument;
  };
  return rewrite(term, (it) =>
    it.kind === "operation" && /^(call|operator|any|all)$/.test(it.form) ? { ...it, args: it.args.map(bare) } : it,
  );
}

function constant({ text, type }: Constant): string {
  if (text === null) return "null";
  return /^(int\d|numeric|bool)$/.test(type.name) ? text : `'${text.replaceAll("'", "''")}'`;
}
