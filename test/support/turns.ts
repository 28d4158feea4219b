import { onTestFinished } from "vitest";
import { Pipeline } from "../../src/pipeline/pipeline.js";
import { onStorage } from "./pipeline.js";

export const INTERVAL = 3_600_000;

/** A promise, and the function that resolves it. */
export function gate() {
  let open: () => void;
  const opened = new Promise((resolve) => {
    open = () => resolve(undefined);
  });
  return { opened, open };
}

/**
 * A watch's pipeline that takes a turn only when told, on a clock that moves only when told. With `patienceMs: 0`,
 * every task that is not done at once becomes a job. `around` sees the storage's calls, as in `onStorage`.
 */
export async function turnByTurn(p, { around = (_method, _path, proceed) => proceed(), ...options } = {}) {
  let now = 0;
  const gates = new Map();
  const storage = await onStorage(p, async (method, path, proceed) => {
    if (method === "close") await gates.get(path.split("/")[0])?.opened;
    return around(method, path, proceed);
  });
  const settings = { intervalMs: INTERVAL, patienceMs: 60_000, clock: () => now, storage };
  const pipeline = await Pipeline.open(p.config, { ...settings, ...options });
  const watch = {
    pipeline,
    patienceMs: options.patienceMs ?? settings.patienceMs,
    /** Returns the reports by name. After a failure it disconnects, as a watch does. */
    async turn() {
      try {
        await pipeline.turn();
        return Object.fromEntries((await pipeline.report()).tables.map((table) => [table.name, table]));
      } catch (error) {
        watch.release();
        await pipeline.disconnect();
        throw error;
      }
    },
    advance(ms) {
      now += ms;
    },
    /** Keeps a table's data files from being finished, until `release`. */
    hold(name) {
      if (!gates.has(name)) gates.set(name, gate());
    },
    release() {
      for (const { open } of gates.values()) open();
      gates.clear();
    },
    /** Takes turns until no job runs and no table is due. Returns the reports of all those turns. */
    async settle() {
      const reports = [];
      watch.release();
      while (pipeline.isBusy || pipeline.isDue) {
        if (!pipeline.isDue) await pipeline.rest(60_000);
        reports.push(...Object.values(await watch.turn()));
      }
      return reports;
    },
    async close() {
      watch.release();
      await pipeline.close();
    },
  };
  onTestFinished(watch.close);
  return watch;
}
