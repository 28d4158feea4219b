/** The two forms in which `init` writes the tables: a list of entries, or `schemas` to discover them in. */
import { USUAL_DECIMAL } from "../../config/numeric.js";
import { readable } from "../../postgres/sql.js";
import type { Survey, SurveyedTable } from "./survey.js";
import { comment, indent, key, list, value } from "./yaml.js";

const SETTINGS_NOTE =
  "# A table also takes columns, exclude, where, computed, partition_by, keep, retain, freshness and checks.";

/** `numeric` is only offered: no decimal holds every value that these types can. */
export const DEFAULTS_SECTION: string[] = [
  "defaults: # settings for every table; an entry's own setting wins",
  "  retain: 7 days # how long old versions stay readable",
  `  # numeric: ${USUAL_DECIMAL} # for money and plain numeric, such as a sum; without it they are exact text`,
];

export function listedTables({ tables }: Survey): string[] {
  const denied = tables.filter((table) => !table.readable);
  return [
    SETTINGS_NOTE,
    "tables:",
    ...indent(tables.filter((table) => table.readable).flatMap((table) => entry(table, "# "))),
    ...(denied.length > 0
      ? ["", "  # This role may not read these tables. Grant it select, then uncomment them."]
      : []),
    ...indent(
      denied.flatMap((table) => entry(table, "# ")),
      "  # ",
    ),
  ];
}

export function discoveredTables({ schemas, tables }: Survey): string[] {
  const schemaLines = schemas.flatMap((schema) => {
    const denied = tables.filter((table) => table.schema === schema && !table.readable).map(({ name }) => name);
    return denied.length > 0
      ? [`${key(schema)}:`, `  exclude: ${list(denied)} # this role may not read these; grant it select to add them`]
      : [`${key(schema)}:`, '  exclude: [] # names or patterns, such as "tmp_*"'];
  });
  const withSecrets = tables.filter((table) => table.readable && excludable(table).length > 0);
  return [
    "schemas: # every table of these, found again at each run",
    ...indent(schemaLines),
    "",
    "# An entry replaces the discovered one.",
    SETTINGS_NOTE,
    "tables:",
    ...(withSecrets.length > 0
      ? ["  # Uncomment these to keep what look like passwords or tokens out of the lake."]
      : []),
    ...indent(
      withSecrets.flatMap((table) => entry(table, "")),
      "  # ",
    ),
  ];
}

/** `secretsPrefix` comments out the line that excludes its secrets. */
function entry(table: SurveyedTable, secretsPrefix: string): string[] {
  const { uniqueIndex, children } = table;
  const note = uniqueIndex
    ? "no primary key"
    : table.key.length > 0
      ? `key: ${comment(table.key.join(", "))}`
      : "no primary key, so an update or a delete compares the whole table; name a `key` if it has one";
  const secrets = excludable(table);
  return [
    `${key(table.lakeName)}:`,
    `  table: ${value(readable(table))} # ${note}`,
    ...(uniqueIndex ? [`  key: ${list(table.key)} # from the unique index ${comment(uniqueIndex.name)}`] : []),
    ...(secrets.length > 0
      ? [`  ${secretsPrefix}exclude: ${list(secrets)} # these look like passwords or tokens`]
      : []),
    ...(children.length > 0
      ? [`  # It holds the rows of ${comment(children.map((it) => it.table).join(", "))} too.`]
      : []),
  ];
}

/** A table cannot do without its key. */
function excludable({ secrets, key: keyColumns }: SurveyedTable): string[] {
  return secrets.filter((column) => !keyColumns.includes(column));
}
