// When tables are due, with no server: the schedule and the watcher, on a clock of the test's own.
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../src/config/load.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { emptyReport } from "../../src/pipeline/report.js";
import { Schedule, Timing } from "../../src/pipeline/schedule.js";
import { Watcher } from "../../src/pipeline/watch.js";

const [MB, GB, HOUR] = [2 ** 20, 2 ** 30, 3_600_000];
const configOf = (settings = {}, t = {}) =>
  defineConfig({ lake: "lake", tables: { t: { table: "t", ...t } }, ...settings });

/** Plays a watch that takes a turn every 500 ms. Returns when the table was tried; `outcome` is its report or its error. */
function play(ms, outcome, config = configOf(), intervalMs = 60_000) {
  const [schedule, table, times] = [new Schedule(config, intervalMs ?? undefined), new Timing(), []];
  for (let now = 0; now < ms; now += 100) {
    if (schedule.isRoundDue(now)) {
      schedule.beginRound(now, [table]);
      schedule.endRound(now);
    }
    if (table.dueAt > now || (!table.behind && now % 500 !== 0)) continue;
    times.push(now);
    if (outcome instanceof Error) schedule.failed(now, table, outcome);
    else schedule.succeeded(now, table, { ...emptyReport("t", 1), strategy: "incremental", fetched: 1, ...outcome });
  }
  return times;
}

const longestGap = (times) => times.reduce((most, time, at) => Math.max(most, time - (times[at - 1] ?? time)), 0);

describe("the schedule", () => {
  test("takes a table that cannot follow once an interval, and sooner where freshness needs it", () => {
    expect(play(130_000, { unfollowed: true })).toEqual([0, 60_000, 120_000]);
    expect(play(25_000, { unfollowed: true }, configOf({}, { freshness: { every: "20s" } }))).toEqual([
      0, 10_000, 20_000,
    ]);
  });

  test("backs off from a table that fails, to five minutes, whatever the rounds", () => {
    const seconds = play(1_200_000, new Pg2DeltaError("DUPLICATE_KEY", "twice")).map((ms) => ms / 1000);
    expect(seconds).toEqual([0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1111]);
  });

  test("gives a table five quick tries against DDL; then a watch backs off, and a sync gives up", () => {
    const loss = new Pg2DeltaError("GAVE_WAY", "gave way");
    expect(play(3000, loss)).toEqual([0, 100, 300, 700, 1500, 2500, 2600, 2800]);
    expect(play(HOUR, loss, configOf(), null)).toEqual([0, 100, 300, 700, 1500]);
  });

  test.each([1, 10.7, 16])("never lets commits of %d MB get two ahead of the budget", (size) => {
    const times = play(8 * HOUR, { dead_bytes: size * MB });
    const commitsAhead = times.map((time, before) => before + 1 - (GB * (1 + time / HOUR)) / (size * MB));
    expect(commitsAhead.reduce((most, ahead) => Math.max(most, ahead))).toBeLessThan(2);
    expect(commitsAhead.at(-1)).toBeGreaterThan(0);
  });

  test("lets no table rest past the interval, nor a cheap one, nor any with the budget off", () => {
    expect(longestGap(play(HOUR, { dead_bytes: GB }))).toBe(60_000);
    expect(longestGap(play(HOUR, { dead_bytes: 1000 }))).toBe(500);
    expect(longestGap(play(HOUR, { dead_bytes: GB }, configOf({ rewrite_budget: "off" })))).toBe(500);
  });

  test("spaces out a large table that is read whole at each change, and not a small one", () => {
    expect(longestGap(play(HOUR, { strategy: "reconcile", fetched: 30_000 }))).toBe(30_000);
    expect(longestGap(play(HOUR, { strategy: "reconcile", fetched: 300 }))).toBe(500);
  });
});

describe("the watcher", () => {
  /** Plays a watch over a pipeline whose turns take no time, or `turnMs`. Returns when each began, in seconds. */
  const turns = async (seconds, story) => (await play(seconds, story)).times;

  /** Also returns when it polled, in milliseconds. */
  async function play(
    seconds,
    { committing = false, followsCommits = true, updated = 0, failure = undefined, ...load },
  ) {
    const [config, times, polls] = [configOf(), [], []];
    const poll = async () => polls.push(now) && [{ commits: String(committing && now), settings: "" }];
    let now = 0;
    const pipeline = {
      schedule: new Schedule(config, 60_000),
      now: () => now,
      get isDue() {
        return times.length === 0;
      },
      followsCommits,
      connection: async () => ({ prepared: poll }),
      async turn() {
        times.push(Math.round(now / 1000));
        now += load.turnMs ?? 0;
        if (failure) throw failure;
      },
      report: async () => ({ tables: [{ ...emptyReport("t", 0), updated }] }),
      conclude: (report) => report,
      mayHaveChanges: async () => true,
      warmUp: async () => {},
      isInTheWay: async () => load.isWanted,
      disconnect: async () => {},
    };
    const watcher = new Watcher(pipeline, config, {});
    while (now < seconds * 1000) {
      const pause = await watcher.step();
      now += pause;
    }
    return { times, polls };
  }

  test("takes ten turns a second while commits bring rows, about one while they do not, and none without", async () => {
    expect(await turns(10, { committing: true, updated: 1 })).toHaveLength(100);
    expect(await turns(10, { committing: true })).toHaveLength(12);
    expect(await turns(10, {})).toEqual([0]);
    expect(await turns(10, { committing: true, followsCommits: false })).toEqual([0]);
  });

  test("lets long turns follow at once, unless another command is waiting for the lock", async () => {
    const busy = { committing: true, updated: 1, turnMs: 400 };
    expect(await turns(10, busy)).toHaveLength(25);
    expect(await turns(10, { ...busy, isWanted: true })).toHaveLength(20);
  });

  test("looks every 10 ms after a change, and every 200 ms once twenty seconds have passed", async () => {
    const { polls } = await play(60, { updated: 1 });
    const between = (from, to) => polls.filter((at) => at >= from && at < to).length;
    expect([between(500, 1000), between(30_000, 60_000)]).toEqual([50, 150]);
    expect((await play(60, {})).polls.length).toBeLessThanOrEqual(301);
  });

  test("backs off from a turn that fails, to 30 seconds", async () => {
    const failure = new Pg2DeltaError("STORAGE_ERROR", "unreachable");
    expect(await turns(100, { failure })).toEqual([0, 1, 3, 7, 15, 31, 61, 91]);
  });
});
