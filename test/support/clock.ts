import { onTestFinished, vi } from "vitest";
import { SharedSnapshot } from "../../src/postgres/shared-snapshot.js";

/** Gives every snapshot that this process takes the instant `clock.now`, as if the server's clock said so. */
export function serverClock(now: string) {
  const clock = {
    now,
    /** The SQL as it reads at that instant. */
    stop: (sql: string) =>
      sql
        .replaceAll("now()", `timestamptz '${clock.now}'`)
        .replaceAll("current_date", `timestamptz '${clock.now}'::date`),
  };
  const { take } = SharedSnapshot;
  const spy = vi.spyOn(SharedSnapshot, "take");
  spy.mockImplementation(async (...args) => Object.assign(await take(...args), { clock: clock.now }));
  onTestFinished(() => spy.mockRestore());
  return clock;
}
