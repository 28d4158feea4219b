import type { Runtime } from "pg2delta";
import { type Connection, formatCount, type Invocation, plural, printable, reportError } from "pg2delta/kit";
import type { Persisted, PersistReport } from "../../dou/persist.js";

const HEADINGS: [keyof Persisted["entries"], string][] = [
  ["new", "new"],
  ["new_version", "new version"],
  ["unchanged", "unchanged"],
  ["to_review", "to review"],
  ["unknown_body", "unknown body"],
  ["repeated", "repeated"],
  ["skipped", "skipped"],
  ["unreadable", "unreadable"],
];

/** Reads bronze files again, after a decision has changed where their articles go. */
export async function persistAgain(connection: Connection, files: string[], runtime: Runtime): Promise<PersistReport> {
  const { Bronze } = await import("../../dou/bronze.js");
  const { persist } = await import("../../dou/persist.js");
  const bronze = new Bronze(process.cwd());
  return persist(
    connection,
    bronze,
    files.map((file) => bronze.path(file)),
    runtime,
  );
}

export function renderPersisted({ files }: PersistReport): string[] {
  if (files.length === 0) return [];
  const lines = files.flatMap(({ file, entries }) => [
    printable(file),
    `  ${formatCount(entries.total)} ${entries.total === 1 ? "entry" : "entries"}: ` +
      HEADINGS.map(([key, heading]) => `${formatCount(entries[key])} ${heading}`).join(", "),
  ]);
  const sum = (key: keyof Persisted["acts"]): number => files.reduce((total, { acts }) => total + acts[key], 0);
  const added = sum("new") + sum("new_version") > 0;
  lines.push(
    "",
    added
      ? `Added ${plural(sum("new"), "act")} and ${plural(sum("new_version"), "new version")}. ` +
          "`make classificar` writes what to classify; `make cdc` carries it to the lake."
      : "No act was added.",
  );
  if (files.some(({ entries }) => entries.to_review > 0)) {
    lines.push("Some articles of other bodies name a known council as their author: see `conselhos review`.");
  }
  if (files.some(({ entries }) => entries.unknown_body > 0)) {
    lines.push("A council may be among the unknown bodies: see `conselhos aliases`.");
  }
  return lines;
}

/** Names what did not go in, and returns the exit code. */
export function reportProblems({ files, failures }: PersistReport, { runtime, options }: Invocation<unknown>): number {
  const unreadable = files.flatMap(({ file, unreadable }) => unreadable.map((item) => ({ file, ...item })));
  for (const { file, entry, reason } of unreadable) runtime.logger.warn(printable(`${file}: ${entry} ${reason}`));
  for (const { ato_id, reference, acts } of files.flatMap(({ several_acts }) => several_acts)) {
    runtime.logger.warn(
      printable(`act ${ato_id} is one article that holds ${acts} acts, and counts as one: ${reference ?? "untitled"}`),
    );
  }
  for (const { error } of failures) reportError(error, options);
  return failures.reduce((code, { error }) => Math.max(code, error.exitCode), unreadable.length > 0 ? 3 : 0);
}
