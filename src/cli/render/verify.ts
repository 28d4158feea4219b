import type { CheckResult, TableVerification, Tally, VerifyReport } from "../../commands/verify/report.js";
import { describeAlert } from "../../health/alerts/rules.js";
import { formatCount } from "../../units.js";
import { formatTable, printable } from "../kit/terminal.js";

const KINDS = ["missing", "extra", "differing", "pending"] as const;

export function renderVerification({ tables }: VerifyReport): string {
  const rows = tables.map((table) => [
    table.name,
    table.error ? "failed" : table.judged ? table.status : "not judged",
    ...[table.rows, ...KINDS.map((kind) => table[kind].count)].map(formatCount),
    table.checks.length === 0
      ? "none"
      : `${table.checks.filter(({ status }) => status === "passed").length} of ${table.checks.length} passed`,
  ]);
  const details = tables.flatMap((table) => findings(table).map((line) => printable(`${table.name}: ${line}`)));
  return [formatTable(["table", "result", "rows", ...KINDS, "checks"], rows), ...details].join("\n");
}

/** One line for each table that is wrong or was not judged, with the remedy. `windows` have `mode: window`. */
export function verdicts({ tables }: VerifyReport, windows: string[]): string[] {
  const remedy = (name: string): string => {
    const full = `\`pg2delta sync --full --table ${name}\` repairs it`;
    // The rows before a window may exist nowhere else.
    return windows.includes(name)
      ? `run \`pg2delta sync\`. If it still differs, ${full}, but gives up the rows that the source no longer has`
      : full;
  };
  return tables.flatMap(({ name, status, judged, note, checks, error }) => [
    ...(error ? [describeAlert(error)] : []),
    ...(status === "different" && !error ? [`${name} differs from its source; ${remedy(name)}`] : []),
    ...(judged ? [] : [`${name} could not be judged: ${note}`]),
    ...checks.filter((check) => check.status === "failed").map(({ check }) => `${name} fails the check ${check}`),
  ]);
}

function findings(table: TableVerification): string[] {
  const describe = ({ check, status, failures, examples }: CheckResult): string =>
    `${check} ${status === "failed" ? "failed" : "waits for a sync"}: ${list({ count: failures, keys: examples })}`;
  return [
    ...(table.note && table.judged ? [table.note] : []),
    ...table.damaged.map((path) => `cannot read ${path}`),
    ...KINDS.filter((kind) => kind !== "pending" && table[kind].count > 0).map(
      (kind) => `${kind}: ${list(table[kind])}`,
    ),
    ...(table.columns.length > 0 ? [`columns that differ: ${table.columns.join(", ")}`] : []),
    ...table.checks.filter(({ status }) => status !== "passed").map(describe),
  ];
}

function list({ count, keys }: Tally): string {
  return keys.join("; ") + (count > keys.length ? `; and ${formatCount(count - keys.length)} more` : "");
}
