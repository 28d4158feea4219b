import { spawn } from "node:child_process";
import { once } from "node:events";
import { Pg2DeltaError } from "../errors.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { SyncReport } from "./report.js";

/**
 * Runs `on_change` with the report on its standard input. `changed` there names every table that changed since the
 * command last succeeded; the state keeps that list until it has.
 */
export async function runOnChange(
  { config, state, runtime }: Pipeline,
  command: string,
  report: SyncReport,
): Promise<void> {
  // Its output joins our logs, so that standard output holds only the result.
  const child = spawn(command, { shell: true, cwd: config.folder, stdio: ["pipe", 2, 2], signal: runtime.signal });
  // A command need not read its input.
  child.stdin?.on("error", () => {}).end(`${JSON.stringify({ ...report, changed: state.undelivered })}\n`);
  const [code, signal] = await once(child, "exit");
  if (code !== 0) {
    throw new Pg2DeltaError(
      "HOOK_FAILED",
      `on_change ${signal ? `was ended by ${signal}` : `exited with code ${code}`}`,
      {
        remedy: "The lake is up to date. Fix the command; it runs again after the next sync.",
      },
    );
  }
  state.clearUndelivered();
  await state.save();
}
