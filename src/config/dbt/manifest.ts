/** Reads the part of a manifest that the selected models need. */
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { digest } from "../../digest.js";
import { Pg2DeltaError } from "../../errors.js";
import { readUtf8 } from "../../io/text.js";
import { readText } from "../read-text.js";
import { type DbtNode, parentsOf, reachable } from "./node.js";
import { selectModels } from "./select.js";
import type { DbtSettings } from "./settings.js";

export const COMPILE = "`dbt compile --full-refresh`";

/** dbt 1.5 wrote version 9, the first to say which model a test is attached to. */
const VERSIONS = { oldest: 9, newest: 12 };
/** Parsing a larger manifest would take a good part of an idle run. */
const CACHED_FROM_BYTES = 2 * 2 ** 20;
/** Raise it when `Excerpt`, or what a selector means, changes. */
const CACHE_FORMAT = 1;

interface Manifest {
  metadata?: { dbt_schema_version?: string; adapter_type?: string | null; invocation_id?: string };
  nodes?: Record<string, DbtNode>;
  sources?: Record<string, DbtNode>;
  macros?: Record<string, { depends_on?: { macros?: string[] } }>;
  disabled?: Record<string, DbtNode[]> | null;
}

export interface Excerpt {
  /** Of the file, taken before it was read. */
  stamp: string;
  invocation?: string;
  selected: string[];
  /** The selected ones, and all upstream of them. */
  nodes: Record<string, DbtNode>;
  /** Those of the selected models, disabled ones included. */
  tests: DbtNode[];
  /** The models that call `is_incremental()`, also by way of other macros. */
  conditional: string[];
}

/** Changes whenever the file is written or replaced: no program can set the time of its last change of status. */
export function stampOf(path: string): string {
  try {
    const { size, ino, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return [size, ino, mtimeNs, ctimeNs].join(" ");
  } catch {
    return "";
  }
}

export function readExcerpt(settings: DbtSettings): Excerpt {
  const { manifest: path, select, exclude } = settings;
  const stamp = stampOf(path);
  const read = (): Excerpt => ({ stamp, ...excerptOf(readManifest(path), settings) });
  if (!(Number.parseInt(stamp, 10) >= CACHED_FROM_BYTES)) return read();

  const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "pg2delta");
  const file = join(folder, `dbt-${digest([CACHE_FORMAT, path, select, exclude])}.json`);
  const cached = jsonIn<Excerpt>(() => readFileSync(file, "utf8"));
  if (cached?.stamp === stamp) return cached;
  const excerpt = read();
  try {
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, JSON.stringify(excerpt), { mode: 0o600 });
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // Without it, the next run is only slower.
  }
  return excerpt;
}

/** The manifest does not say how dbt was called. The results beside it do, if they are of the same call. */
export function wasFullRefresh(manifest: string, invocation: string | undefined): boolean {
  type Results = { metadata?: { invocation_id?: string }; args?: { full_refresh?: boolean } };
  const results = jsonIn<Results>(() => readUtf8(join(dirname(manifest), "run_results.json")));
  return results?.args?.full_refresh === true && results.metadata?.invocation_id === invocation;
}

function jsonIn<T>(read: () => string): T | undefined {
  try {
    return JSON.parse(read());
  } catch {
    return undefined;
  }
}

function readManifest(path: string): Manifest {
  const refuse = (what: string, remedy: string): never => {
    throw new Pg2DeltaError("CONFIG_INVALID", `${path} ${what}`, { remedy });
  };
  const text = readText(path, `Run ${COMPILE} in the dbt project, or correct dbt.manifest.`);
  const manifest =
    jsonIn<Manifest>(() => text) ?? refuse("is not whole JSON", `If dbt was writing it, try again. Or run ${COMPILE}.`);
  const { dbt_schema_version, adapter_type: adapter } = manifest.metadata ?? {};
  const version = Number(/\/manifest\/v(\d+)/.exec(String(dbt_schema_version))?.[1]);
  if (!version || !manifest.nodes) refuse("is not a dbt manifest", "Set dbt.manifest to target/manifest.json.");
  if (version < VERSIONS.oldest || version > VERSIONS.newest) {
    refuse(
      `is a manifest of version ${version}, and pg2delta reads ${VERSIONS.oldest} to ${VERSIONS.newest}`,
      `Run ${COMPILE} with dbt 1.5 to 1.11.`,
    );
  }
  // The others are servers that extend Postgres, and whose adapters extend its adapter.
  if (adapter && !["postgres", "alloydb", "timescaledb"].includes(adapter)) {
    refuse(
      `was compiled for ${adapter}, and its SQL must run on Postgres`,
      "Run `dbt compile --full-refresh --target NAME`, with a target of type postgres.",
    );
  }
  return manifest;
}

function excerptOf(manifest: Manifest, settings: DbtSettings): Omit<Excerpt, "stamp"> {
  const byId = { ...manifest.sources, ...manifest.nodes };
  const off = Object.values(manifest.disabled ?? {})
    .flat()
    .map((node) => ({ ...node, config: { ...node.config, enabled: false } }));
  const all = [...Object.values(byId), ...off];
  const isOn = ({ config }: DbtNode): boolean => config?.enabled !== false;
  const models = selectModels(
    all.filter(isOn),
    all.filter((node) => !isOn(node)),
    settings,
  );
  const selected = new Set(models.map(({ unique_id }) => unique_id));
  const needed = [...reachable(selected, (id) => (byId[id] ? parentsOf(byId[id]) : []))].flatMap(
    (id) => byId[id] ?? [],
  );
  const isConditional = ({ config, depends_on }: DbtNode): boolean =>
    config?.materialized === "incremental" &&
    [...reachable(depends_on?.macros ?? [], (id) => manifest.macros?.[id]?.depends_on?.macros ?? [])].some((id) =>
      id.endsWith(".is_incremental"),
    );
  return {
    invocation: manifest.metadata?.invocation_id,
    selected: [...selected],
    nodes: Object.fromEntries(needed.map((node) => [node.unique_id, node])),
    tests: all
      .filter(({ attached_node }) => attached_node && selected.has(attached_node))
      .map((test) => ({ ...test, raw_code: undefined, compiled_code: undefined })),
    conditional: needed.filter(isConditional).map(({ unique_id }) => unique_id),
  };
}
