/** The SQL that a table's configuration stands for. */
import type { TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import type { DescribedRelation } from "../postgres/catalog/relations.js";
import { identifier, type QualifiedName, qualified, readable } from "../postgres/sql.js";
import { unknownName } from "../unknown-name.js";
import { relationsOf, type Union } from "./union.js";

/** A `table:` entry's source, with the columns that are taken from it as they are. */
export interface Origin extends QualifiedName {
  columns: string[];
  /** With `exclude`: what tells each column of the table after a rename, as `<oid>.<attnum>`, and its name. */
  names?: Record<string, string>;
}

export function originOf(config: TableConfig, table: DescribedRelation): Origin {
  const unknown = [...(config.columns ?? []), ...(config.exclude ?? [])].find((name) => !table.columns.includes(name));
  if (unknown !== undefined) throw unknownName("CONFIG_INVALID", readable(table), "column", unknown, table.columns);
  const columns = config.columns ?? table.columns.filter((name) => !config.exclude?.includes(name));
  const names = table.columns.map((name, place) => [`${table.oid}.${table.numbers[place]}`, name]);
  return {
    schema: table.schema,
    name: table.name,
    columns,
    ...(config.exclude && { names: Object.fromEntries(names) }),
  };
}

/** `exclude` goes by name, so it would let a column through that was renamed while another took its name. */
export function assertStillExcluded(config: TableConfig, before: Sources | undefined, after: Sources): void {
  if (!config.exclude || !before) return;
  const earlier = originsOf(before);
  for (const [oid, origin] of originsOf(after)) assertNotRenamed(config, earlier.get(oid), origin);
}

/** What an analysis says of the tables whose columns it takes. */
interface Sources {
  origin?: Origin;
  union?: Union;
  columns: { name: string }[];
  relations: (QualifiedName & { oid: number; columns: string[] })[];
}

/** A `table:` entry's origin, or one for each tenant, by the oid of its table. */
function originsOf({ origin, union, columns, relations }: Sources): Map<number, Origin | undefined> {
  if (!union) return new Map([[0, origin]]);
  const shown = columns.slice(1).map(({ name }) => name);
  return new Map(
    relationsOf(union.tenants, relations).map(([table], tenant) => {
      const names = union.tenants[tenant].numbers?.map((number, place) => [number, table.columns[place]]);
      return [table.oid, { ...table, columns: shown, names: Object.fromEntries(names ?? []) }];
    }),
  );
}

function assertNotRenamed({ exclude }: TableConfig, before?: Origin, after?: Origin): void {
  for (const [id, was] of Object.entries(before?.names ?? {})) {
    const now = after?.names?.[id];
    if (!now || !after.columns.includes(now) || !exclude?.includes(was) || before?.columns.includes(was)) continue;
    throw new Pg2DeltaError(
      "CONFIG_INVALID",
      `the excluded column ${was} of ${readable(after)} was renamed to ${now}`,
      {
        remedy: `Add ${now} to exclude. If you want it in the lake, take it out again after the next sync.`,
      },
    );
  }
}

/** `from` stands for the table of a `table:` entry. */
export function selectOf(config: TableConfig, origin: Origin | undefined, from?: string): string {
  const { refusal } = config.model ?? {};
  if (refusal) throw new Pg2DeltaError("CONFIG_INVALID", refusal.message, { remedy: refusal.remedy });
  if (!origin) return config.query as string;
  const computed = Object.entries(config.computed ?? {}).map(([name, sql]) => `(${sql}\n) as ${identifier(name)}`);
  const where = config.where ? ` where (${config.where}\n)` : "";
  return `select ${[...origin.columns.map(identifier), ...computed].join(", ")} from ${from ?? qualified(origin)}${where}`;
}

/** A `table:` entry, for only those of its table's rows that meet `condition`. */
export function narrowed(config: TableConfig, condition: string): TableConfig {
  return { ...config, where: `(${config.where ?? "true"}\n) and ${condition}` };
}
