/** dbt's selectors, as far as a manifest alone can answer them. https://docs.getdbt.com/reference/node-selection/syntax */
import { Pg2DeltaError } from "../../errors.js";
import { nearest } from "../../unknown-name.js";
import { matches } from "../schemas.js";
import { type DbtNode, isModel, lakeNameOf, parentsOf, reachable } from "./node.js";
import type { DbtSettings } from "./settings.js";

const METHODS: Record<string, (node: DbtNode, value: string) => boolean> = {
  fqn: matchesName,
  tag: ({ tags = [] }, value) => tags.some((tag) => matches(value, tag)),
  path: (node, value) => {
    const path = value.replaceAll("\\", "/").replace(/^\.\/|\/$/g, "");
    return matches(path, pathOf(node)) || matches(`${path}/*`, pathOf(node));
  },
  file: (node, value) => [value, `${value}.*`].some((file) => matches(file, pathOf(node).replace(/.*\//, ""))),
  package: (node, value) => matches(value, node.package_name),
  source: ({ source_name: source, name, package_name: owner }, value) =>
    source !== undefined &&
    [source, `${source}.${name}`, `${owner}.${source}.${name}`].some((it) => matches(value, it)),
  group: (node, value) => matches(value, node.config?.group ?? ""),
  version: ({ version, latest_version }, value) =>
    value === "latest" && version !== null && version !== undefined && String(version) === String(latest_version),
  resource_type: (node, value) => node.resource_type === value,
  "config.materialized": (node, value) => node.config?.materialized === value,
};

/** The selected models and snapshots, by their names in the lake. */
export function selectModels(nodes: DbtNode[], disabled: DbtNode[], { select, exclude = [] }: DbtSettings): DbtNode[] {
  const graph = new Graph(nodes);
  const chosen = new Set(
    select.flatMap((selector) => {
      const found = graph.select(selector);
      if (!found.some(isModel)) throw noMatch(selector, found, nodes, disabled);
      return found.filter(isModel);
    }),
  );
  for (const selector of exclude) {
    const found = graph.select(selector);
    // A misspelt one would let through what it was meant to keep out.
    if (found.length + new Graph(disabled).select(selector).length === 0) throw noMatch(selector, [], nodes, []);
    for (const node of found) chosen.delete(node);
  }
  if (chosen.size === 0) throw invalid("dbt.exclude leaves none of the selected models", "Exclude fewer.");

  const byName = new Map<string, DbtNode>();
  for (const node of chosen) {
    const other = byName.get(lakeNameOf(node));
    if (other) {
      const [first, second] = [other, node].map(({ fqn }) => fqn.join("."));
      throw invalid(
        `the dbt models ${first} and ${second} would both be the lake table ${lakeNameOf(node)}`,
        `Select only one, or add the other to dbt.exclude, as in \`exclude: ${second}\`.`,
      );
    }
    byName.set(lakeNameOf(node), node);
  }
  return [...byName.keys()].sort().map((name) => byName.get(name) as DbtNode);
}

class Graph {
  readonly #nodes: DbtNode[];
  readonly #parents = new Map<string, string[]>();
  readonly #children = new Map<string, string[]>();

  constructor(nodes: DbtNode[]) {
    this.#nodes = nodes.filter(({ resource_type }) => resource_type !== "test");
    for (const { unique_id } of this.#nodes) this.#children.set(unique_id, []);
    for (const node of this.#nodes) {
      this.#parents.set(node.unique_id, parentsOf(node));
      for (const parent of parentsOf(node)) this.#children.get(parent)?.push(node.unique_id);
    }
  }

  /** A comma means "and". */
  select(selector: string): DbtNode[] {
    const sets = selector.split(",").map((criterion) => this.#idsOf(criterion));
    return this.#nodes.filter(({ unique_id }) => sets.every((ids) => ids.has(unique_id)));
  }

  #idsOf(criterion: string): Set<string> {
    const [, up, named, value = "", down] = /^(?:(\d*)\+)?(?:([\w.]+):)?(.*?)(?:\+(\d*))?$/.exec(criterion) ?? [];
    const method = named ?? (/[/\\]/.test(value) ? "path" : /\.(sql|py|csv)$/.test(value) ? "file" : "fqn");
    if (!Object.hasOwn(METHODS, method) || /^@|\[/.test(value) || (method === "version" && value !== "latest")) {
      const methods = Object.keys(METHODS).map((name) => (name === "version" ? "version:latest" : `${name}:`));
      throw invalid(
        `the dbt selector ${criterion} is not supported`,
        `Use names or ${methods.join(" ")}, with *, + and commas. \`dbt ls --output name --select …\` gives the names for any other.`,
      );
    }
    const own = this.#nodes.filter((node) => METHODS[method](node, value)).map(({ unique_id }) => unique_id);
    const along = (edges: Map<string, string[]>, depth: string | undefined): Set<string> =>
      reachable(own, (id) => edges.get(id) ?? [], depth === "" ? undefined : Number(depth ?? 0));
    return new Set([...along(this.#parents, up), ...along(this.#children, down)]);
  }
}

/** A model's name, with its package or its version or neither; or the start of its dotted path, with or without the package. */
function matchesName(node: DbtNode, value: string): boolean {
  const { name, version, package_name, fqn, source_name } = node;
  if (source_name !== undefined) return false;
  const names = [name, lakeNameOf(node), ...(lakeNameOf(node) === name ? [] : [`${name}.v${version}`])];
  const paths = [fqn, fqn.slice(1)].map((parts) => parts.join("."));
  return (
    names.some((each) => matches(value, each) || value === `${package_name}.${each}`) ||
    paths.some((path) => matches(value, path) || path.startsWith(`${value}.`))
  );
}

function pathOf({ original_file_path = "" }: DbtNode): string {
  return original_file_path.replaceAll("\\", "/");
}

function noMatch(selector: string, found: DbtNode[], nodes: DbtNode[], disabled: DbtNode[]): Pg2DeltaError {
  const start = `the dbt selector ${selector} matches`;
  const table = found.find(({ relation_name }) => relation_name);
  if (table) {
    return invalid(
      `${start} no model, only the ${table.resource_type} ${table.name}`,
      "It is a table already: mirror it with a `table:` entry under `tables`.",
    );
  }
  const off = new Graph(disabled).select(selector).find(isModel);
  if (off)
    return invalid(`${start} ${off.name}, which is disabled`, "Enable it and compile again, or drop the selector.");
  const known = nodes.filter(isModel).flatMap((node) => [node.name, ...(node.tags ?? []).map((tag) => `tag:${tag}`)]);
  const near = nearest(selector, [...new Set(known)]);
  return invalid(
    `${start} no model`,
    near
      ? `Did you mean ${near}?`
      : "Try it with `dbt ls --select`. If the model is new, run `dbt compile --full-refresh`.",
  );
}

function invalid(message: string, remedy: string): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", message, { remedy });
}
