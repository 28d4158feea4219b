/**
 * Makes one query of a model and the models upstream of it. Each of those becomes a CTE at the top, under a name that
 * no user writes. So its text comes once however often it is read, and no model's own CTEs can capture another's names.
 */
import { digest } from "../../digest.js";
import { identifier, subquery } from "../../postgres/sql.js";
import type { ModelFacts } from "../tables.js";
import type { Excerpt } from "./manifest.js";
import { type DbtNode, lakeNameOf, parentsOf, reachable } from "./node.js";
import { refusalOf, unfiltering } from "./refusals.js";
import { type DottedName, hasAlias, namesIn } from "./sql-names.js";

/** One model's SQL, with the models that it reads called by their CTEs' names. */
interface Step {
  node: DbtNode;
  sql: string;
  reads: DbtNode[];
  refusal: ModelFacts["refusal"];
}

export class Inliner {
  readonly #nodes: Excerpt["nodes"];
  readonly #mayBeFiltered: (node: DbtNode) => boolean;
  readonly #steps = new Map<DbtNode, Step>();

  constructor(nodes: Excerpt["nodes"], mayBeFiltered: (node: DbtNode) => boolean) {
    this.#nodes = nodes;
    this.#mayBeFiltered = mayBeFiltered;
  }

  inline(model: DbtNode): { query: string } & Pick<ModelFacts, "refusal" | "built" | "doubts"> {
    const steps = this.#inOrder(model, new Set());
    const refusal = steps.find((step) => step.refusal)?.refusal;
    if (refusal) return { query: "", refusal, built: [], doubts: [] };

    const { sql } = steps[steps.length - 1];
    // As in dbt's own database, a view is planned anew wherever it is read, and a table is computed once.
    const ctes = steps
      .slice(0, -1)
      .map(
        ({ node, sql }) =>
          `${cteOf(node)} as ${node.config?.materialized === "view" ? "not materialized " : ""}${subquery(sql)}`,
      );
    const built = [...new Set(steps.flatMap(({ reads }) => reads))]
      .filter(({ resource_type }) => resource_type === "seed" || resource_type === "snapshot")
      .map((node): [string, string] => [relationOf(node).slice(-2).join("."), `dbt ${node.resource_type}`]);
    return {
      query: ctes.length === 0 ? sql : `with ${ctes.join(",\n")}\nselect * from ${subquery(sql)} as model`,
      built,
      doubts: steps
        .filter(({ node }) => this.#mayBeFiltered(node))
        .map(
          ({ node }) =>
            `the dbt model ${lakeNameOf(node)} may still hold its incremental filter, and lose rows. ${unfiltering(node)}`,
        ),
    };
  }

  /** Each after those that it reads. */
  #inOrder(node: DbtNode, seen: Set<DbtNode>): Step[] {
    if (seen.has(node)) return [];
    seen.add(node);
    const step = this.#steps.get(node) ?? this.#stepOf(node);
    this.#steps.set(node, step);
    return [...step.reads.filter(isInlined).flatMap((parent) => this.#inOrder(parent, seen)), step];
  }

  #stepOf(node: DbtNode): Step {
    const code = node.compiled_code ?? "";
    // dbt has put the SQL of ephemeral models in already, so their parents are named here too.
    const parents = reachable(parentsOf(node), (id) =>
      this.#nodes[id]?.config?.materialized === "ephemeral" ? parentsOf(this.#nodes[id]) : [],
    );
    const candidates = [...[...parents].flatMap((id) => this.#nodes[id] ?? []), node]
      .filter(({ relation_name }) => relation_name)
      .map((each) => ({ node: each, relation: relationOf(each) }));

    const reads: DbtNode[] = [];
    let [sql, copied] = ["", 0];
    for (const name of namesIn(code)) {
      const found = candidates.find(({ relation }) => partsTaken(name, relation) > 0);
      if (!found) continue;
      const count = partsTaken(name, found.relation);
      reads.push(found.node);
      sql += code.slice(copied, name.tokens[0].start) + replacement(name, count, found.node);
      copied = name.tokens[count - 1].end;
    }
    const refusal = refusalOf(node, reads.includes(node), this.#mayBeFiltered(node)) ?? inOtherDatabase(node, reads);
    return { node, sql: sql + code.slice(copied), reads, refusal };
  }
}

/** Sources and seeds are tables. So is a snapshot, whose past cannot be computed. */
function isInlined({ resource_type }: DbtNode): boolean {
  return resource_type === "model";
}

/** Postgres cuts a long name short, so the part that tells models apart comes first. */
function cteOf({ unique_id, name }: DbtNode): string {
  return identifier(`_model_${digest(unique_id).slice(0, 8)}_${name}`);
}

function relationOf({ relation_name }: DbtNode): string[] {
  return namesIn(relation_name ?? "")[0]?.parts ?? [];
}

/** How many of the name's parts name the relation; the rest name a column. A project may have dbt leave out the database. */
function partsTaken({ parts, tokens, before }: DottedName, relation: string[]): number {
  const startsWith = (start: string[]): boolean => start.every((part, at) => part === parts[at]);
  if (startsWith(relation)) return relation.length;
  // Two bare words elsewhere are more likely an alias and its column.
  const mayBeShort = /^(from|join)$/.test(before) || tokens[0].text.startsWith('"');
  return relation.length === 3 && mayBeShort && startsWith(relation.slice(1)) ? 2 : 0;
}

/** A table loses its database, so that a manifest serves any copy of the one that it was compiled for. */
function replacement(name: DottedName, count: number, target: DbtNode): string {
  const written = name.tokens.slice(0, count).map(({ text }) => text);
  if (!isInlined(target)) return written.slice(-2).join(".");
  const alias = written[count - 1];
  if (count < name.parts.length || name.after === ".") return alias;
  return hasAlias(name) || name.before === "table" ? cteOf(target) : `${cteOf(target)} as ${alias}`;
}

function inOtherDatabase(node: DbtNode, reads: DbtNode[]): ModelFacts["refusal"] {
  const other = reads.find(({ database }) => database && node.database && database !== node.database);
  return (
    other && {
      message: `the dbt model ${lakeNameOf(node)} is in the database ${node.database}, but reads ${other.relation_name}`,
      remedy: "A Postgres query reads one database. Correct the `database` of one of them, and compile again.",
    }
  );
}
