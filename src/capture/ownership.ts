/**
 * A slot cannot carry a note of which lake it feeds, so each machine keeps its own. Where that fails, as between two
 * machines, sharing a slot is still safe: each lake finds it ahead, and reconciles.
 */

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Pg2DeltaError } from "../errors.js";
import { readState } from "../state/files.js";
import { machineFolder } from "../state/machine.js";
import { openStorage } from "../storage/open.js";
import type { Context } from "../tables/context.js";

function claimFile({ server, config }: Context): string {
  return join(machineFolder(), "slots", `${server.systemId}-${config.source.slot}`);
}

/** Refuses a slot that exists and feeds another lake which still exists. */
export async function assertUnclaimed(context: Context): Promise<void> {
  const { config, lake, state } = context;
  const other = await readFile(claimFile(context), "utf8").catch(() => undefined);
  if (!other || other === lake.location) return;
  const theirs = await openStorage(other, config.s3)
    .then((storage) => readState(storage, config.source.slot))
    .catch(() => undefined);
  if (theirs?.source !== state.source) return;
  throw new Pg2DeltaError("NOT_OURS", `the slot ${config.source.slot} already feeds the lake at ${other}`, {
    remedy: "Give this lake a source.slot of its own, or run sync --adopt to move the slot to it.",
  });
}

export async function claim(context: Context): Promise<void> {
  try {
    const file = claimFile(context);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, context.lake.location);
  } catch {
    // A container may have no home folder.
  }
}
