import { join } from "node:path";
import { Pg2DeltaError, type Runtime } from "pg2delta";

export const CONFIG_FILE = "pg2delta.yaml";

/** A folder that holds a council project, and how to reach the person who runs it. */
export interface Project extends Runtime {
  folder: string;
  /** Asks a yes-or-no question; undefined when nobody can answer. */
  confirm?: (question: string) => Promise<boolean | undefined>;
}

export function dataPath({ folder }: Project, ...names: string[]): string {
  return join(folder, "data", ...names);
}

/** The present instant, for file names that sort by age. */
export function timestamp(): string {
  return new Date().toISOString().replace(/[-:]/g, "");
}

/** Goes on only if the user agrees, or has agreed beforehand. */
export async function requireConsent({ confirm }: Project, question: string, yes: boolean | undefined): Promise<void> {
  const answer = yes || (await confirm?.(question));
  if (answer) return;
  if (answer === false) throw new Pg2DeltaError("ABORTED", "cancelled; nothing was changed");
  throw new Pg2DeltaError("USAGE", `there is no terminal on which to ask: ${question}`, {
    remedy: "To answer yes, add --yes; with make, YES=1.",
  });
}
