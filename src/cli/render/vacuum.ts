import type { VacuumReport } from "../../commands/vacuum.js";
import { formatBytes, formatDuration, plural } from "../../units.js";
import { printable } from "../kit/terminal.js";

export function renderVacuum({ dry_run, tables }: VacuumReport): string {
  const lines = tables.flatMap(({ name, files, bytes, retain_ms = 0, skipped, error }) => {
    if (error) return [`${name}: failed`];
    if (skipped) return [`${name}: left alone, as ${skipped}`];
    const kept = retain_ms === 0 ? "only the latest version" : `the last ${formatDuration(retain_ms)}`;
    if (files.length === 0) return [`${name}: nothing to delete, keeping ${kept}`];
    const amount = `${plural(files.length, "file")} (${formatBytes(bytes)}), keeping ${kept}`;
    return dry_run
      ? [`${name}: would delete ${amount}`, ...files.map((file) => `  ${file}`)]
      : [`${name}: deleted ${amount}`];
  });
  return lines.map((line) => printable(line)).join("\n");
}
