/** The fields that we use of a manifest's nodes and sources. https://docs.getdbt.com/reference/artifacts/manifest-json */

export interface DbtNode {
  unique_id: string;
  resource_type: string;
  name: string;
  package_name: string;
  fqn: string[];
  original_file_path?: string;
  tags?: string[];
  source_name?: string;
  version?: string | number | null;
  latest_version?: string | number | null;

  database?: string | null;
  /** Null for an ephemeral model. */
  relation_name?: string | null;
  language?: string;
  raw_code?: string;
  compiled_code?: string | null;
  depends_on?: { nodes?: string[]; macros?: string[] };
  config?: {
    enabled?: boolean;
    materialized?: string;
    group?: string | null;
    full_refresh?: boolean | null;
    unique_key?: string | string[] | null;
    where?: string | null;
    severity?: string;
    error_if?: string;
  };

  description?: string;
  columns?: Record<string, { name: string; description?: string }>;
  /** dbt's guess. */
  primary_key?: string[];

  attached_node?: string | null;
  column_name?: string | null;
  test_metadata?: { name: string; kwargs?: Record<string, unknown> } | null;
}

export function parentsOf(node: DbtNode): string[] {
  return node.depends_on?.nodes ?? [];
}

export function isModel({ resource_type }: DbtNode): boolean {
  return resource_type === "model" || resource_type === "snapshot";
}

/** Each version of a model is a table of its own, so that a new version changes no table under its readers. */
export function lakeNameOf({ name, version }: DbtNode): string {
  return version === null || version === undefined ? name : `${name}_v${String(version).replaceAll(".", "_")}`;
}

/** `starts`, and all that `next` leads to from them in at most `depth` steps. */
export function reachable(
  starts: Iterable<string>,
  next: (id: string) => string[],
  depth = Number.POSITIVE_INFINITY,
): Set<string> {
  const found = new Set(starts);
  for (let edge = [...found], step = 0; edge.length > 0 && step < depth; step++)
    edge = edge.flatMap(next).filter((id) => !found.has(id) && found.add(id));
  return found;
}
