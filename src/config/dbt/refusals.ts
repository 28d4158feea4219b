/** Compiled SQL that would run, but not give the model's rows. */

import type { ModelFacts } from "../tables.js";
import { COMPILE } from "./manifest.js";
import { type DbtNode, lakeNameOf } from "./node.js";

/** `readsItself`: it names its own relation. `mayBeFiltered`: `is_incremental()` may have been true for it. */
export function refusalOf(node: DbtNode, readsItself: boolean, mayBeFiltered: boolean): ModelFacts["refusal"] {
  const { compiled_code: code, language, resource_type } = node;
  const model = `the dbt ${resource_type} ${lakeNameOf(node)}`;
  if (language === "python") {
    return {
      message: `${model} is written in Python, which Postgres cannot run`,
      remedy: "Write it in SQL, or add it and what depends on it to dbt.exclude.",
    };
  }
  if (typeof code !== "string") {
    return {
      message: `${model} is not compiled in the manifest, as after \`dbt parse\` or a command that selected others`,
      remedy: `Run ${COMPILE}, with no --select.`,
    };
  }
  if (readsItself && node.config?.materialized !== "incremental") {
    return {
      message: `${model} reads its own table, so it cannot be computed from its sources`,
      remedy: `Take {{ this }} out of it and run ${COMPILE}, or mirror dbt's table with a \`table:\` entry.`,
    };
  }
  if (readsItself || (mayBeFiltered && holdsIncrementalBranch(node.raw_code ?? "", code)))
    return { message: `${model} still holds its incremental filter, and would lose rows`, remedy: unfiltering(node) };
  if (/\/\* no columns (were returned\. Maybe|returned from star)/i.test(code)) {
    return {
      message: `dbt_utils.star found no columns for ${model}, and a bare * would publish those that it excepts`,
      remedy: `Build what it reads once, with \`dbt build --select +${node.name}\`, and then run ${COMPILE}.`,
    };
  }
  // dbt's names for the subqueries that it puts in the place of a ref or a source.
  if (/\) +_dbt_(limit|et_filter)_subq/.test(code)) {
    return {
      message: `${model} was compiled with --empty or --sample, or for one batch, and would lose rows`,
      remedy: `Run ${COMPILE}, with no other flag.`,
    };
  }
  return undefined;
}

export function unfiltering({ config, name }: DbtNode): string {
  return config?.full_refresh === false
    ? `Take \`full_refresh: false\` off ${name}, since it overrides the flag, and run ${COMPILE}.`
    : `Run ${COMPILE}, and keep its run_results.json beside the manifest.`;
}

/** Whether the SQL has text that the template has only under `{% if is_incremental() %}`. */
function holdsIncrementalBranch(template: string, code: string): boolean {
  const branch = /\{%-?\s*if\s+is_incremental\(\)(?:\s+and\s[^%]*)?\s*-?%\}(.*?)\{%/gs;
  const rest = template.replace(branch, "");
  return [...template.matchAll(branch)]
    .flatMap(([, body]) => body.split(/\{\{.*?\}\}|\{#.*?#\}/s).map((text) => text.trim()))
    .some((text) => /\w\s+\S+\s+\S/.test(text) && code.includes(text) && !rest.includes(text));
}
