import type { Invocation } from "../../../cli/kit/program.js";
import { reportError } from "../../../cli/kit/reporting.js";
import { printable } from "../../../cli/kit/terminal.js";
import { formatCount, plural } from "../../../units.js";
import type { Persisted, PersistReport } from "../../dou/persist.js";

const HEADINGS: [keyof Persisted["entries"], string][] = [
  ["new", "new"],
  ["new_version", "new version"],
  ["unchanged", "unchanged"],
  ["unknown_body", "unknown body"],
  ["repeated", "repeated"],
  ["skipped", "skipped"],
  ["unreadable", "unreadable"],
];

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
          "`conselhos acts` lists what to classify; `make cdc` carries it to the lake."
      : "No act was added.",
  );
  if (files.some(({ entries }) => entries.unknown_body > 0)) {
    lines.push("A council may be among the unknown bodies: see `conselhos aliases`.");
  }
  return lines;
}

/** Names what did not go in, and returns the exit code. */
export function reportProblems({ files, failures }: PersistReport, { runtime, options }: Invocation<unknown>): number {
  const unreadable = files.flatMap(({ file, unreadable }) => unreadable.map((item) => ({ file, ...item })));
  for (const { file, entry, reason } of unreadable) runtime.logger.warn(printable(`${file}: ${entry} ${reason}`));
  for (const { error } of failures) reportError(error, options);
  return failures.reduce((code, { error }) => Math.max(code, error.exitCode), unreadable.length > 0 ? 3 : 0);
}
