/** The selected models, each as an ordinary entry with a `query`. */
import { digest } from "../../digest.js";
import { listSome } from "../../units.js";
import type { Check, ModelFacts } from "../tables.js";
import { Inliner } from "./inline.js";
import { readExcerpt, wasFullRefresh } from "./manifest.js";
import { type DbtNode, lakeNameOf } from "./node.js";
import type { DbtConfig, DbtSettings } from "./settings.js";
import { checkOf, keyOf } from "./tests.js";

export interface Model {
  /** Empty if it is refused. */
  query: string;
  key?: string[];
  keep?: "history";
  checks: Check[];
  facts: ModelFacts;
}

/** By their names in the lake. */
export function readModels(settings: DbtSettings): { dbt: DbtConfig; models: Map<string, Model> } {
  const { stamp, invocation, selected, nodes, tests, conditional } = readExcerpt(settings);
  const isRefreshed = conditional.length > 0 && wasFullRefresh(settings.manifest, invocation);
  const inliner = new Inliner(
    nodes,
    ({ unique_id, config }) => conditional.includes(unique_id) && !(config?.full_refresh ?? isRefreshed),
  );
  const names = new Map(selected.map((id) => [id, lakeNameOf(nodes[id])]));
  const models = new Map<string, Model>();
  for (const [id, name] of names) {
    const own = tests.filter(({ attached_node }) => attached_node === id);
    models.set(name, modelOf(nodes[id], own, inliner, names));
  }
  return { dbt: { ...settings, stamp, digest: digest([...models]) }, models };
}

function modelOf(node: DbtNode, tests: DbtNode[], inliner: Inliner, names: Map<string, string>): Model {
  const { query, ...inlined } = inliner.inline(node);
  const checks: Check[] = [];
  const skipped: string[] = [];
  // The order in which dbt lists them depends on which files it parsed last.
  for (const test of [...tests].sort((a, b) => (a.unique_id < b.unique_id ? -1 : 1))) {
    if (test.config?.enabled === false) continue;
    const check = checkOf(test, node, names);
    if (typeof check === "string") skipped.push(`${test.name} (it ${check})`);
    else checks.push(check);
  }
  const warnings = inlined.built
    .filter(([, command]) => command === "dbt snapshot")
    .map(([table]) => `it reads the snapshot ${table}, which only \`dbt snapshot\` brings up to date`);
  if (skipped.length > 0) warnings.push(`verify leaves these tests to \`dbt test\`: ${listSome(skipped)}`);
  return {
    query,
    key: keyOf(node, tests),
    keep: node.resource_type === "snapshot" ? "history" : undefined,
    checks,
    facts: {
      ...inlined,
      database: node.database ?? undefined,
      description: node.description?.trim() || undefined,
      columns: Object.values(node.columns ?? {}).flatMap(({ name, description }): ModelFacts["columns"] =>
        description?.trim() ? [[name, description.trim()]] : [],
      ),
      warnings,
    },
  };
}
