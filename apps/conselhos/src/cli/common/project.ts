import type { Runtime } from "pg2delta";
import { confirm, printable } from "pg2delta/kit";
import { withFileErrors } from "../../database/files.js";
import type { Database } from "../../database/open.js";
import type { Project } from "../../database/project.js";

/** What may be printed of a database: its URL holds the password. */
type Identity = Pick<Database, "kind" | "address" | "major">;

/** Runs `work` on the project in the current folder, with the terminal to ask on. */
export function inProject<T>(runtime: Runtime, work: (project: Project) => Promise<T>): Promise<T> {
  return withFileErrors(() => work({ ...runtime, folder: process.cwd(), confirm }));
}

export function identityOf({ kind, address, major }: Database): Identity {
  return { kind, address, major };
}

export function describeDatabase({ kind, address, major }: Identity): string {
  const whose = { supplied: "yours", local: "private", docker: "private, in Docker" }[kind];
  return lines(`Database: ${address} (Postgres ${major}, ${whose})`);
}

export function lines(...all: (string | null)[]): string {
  return all.flatMap((line) => (line ? printable(line) : [])).join("\n");
}
