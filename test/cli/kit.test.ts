import { expect, test } from "vitest";
import { fitLine, RunningTasks } from "../../src/cli/kit/progress.js";
import { formatTable } from "../../src/cli/kit/terminal.js";
import { startCommand } from "../support/fixtures.js";

test.each([
  ["pg2delta", ["sync", "--help"], 0],
  ["conselhos", ["--help"], 0],
  ["pg2delta", ["--mistyped"], 2],
])("%s %j outlives a reader that has left", async (program, args, code) => {
  const { child, done } = startCommand(program, args);
  child.stdout.destroy();
  child.stderr.destroy();
  expect((await done).code).toBe(code);
});

test("columns line up with wide characters and combining accents", () => {
  const rows = [
    ["東京", "x"],
    ["e\u0301", "y"],
  ];
  expect(formatTable(["city", "v"], rows).split("\n").slice(1)).toEqual(["東京  x", "e\u0301     y"]);
});

test("tables that report at once each keep their own rate", () => {
  const tasks = new RunningTasks();
  const report = (task, done, now, more) => tasks.update({ task, unit: "rows", done, ...more }, now);
  report("a", 0, 0);
  report("b", 0, 1000);
  report("a", 4000, 2000, { total: 8000 });
  report("b", 500, 2000);
  report("c", 1, 2000);
  const phrases = tasks.describe(2000, 500);
  expect(phrases).toEqual(["a: 4,000 rows, 2,000 rows/s, 50%, about 2 s left", "b: 500 rows, 500 rows/s"]);
  expect(fitLine(phrases, 60)).toBe(`${phrases[0]} | 1 more`);
  expect(fitLine(["東京都"], 5)).toBe("東京");
  report("a", 8000, 2000, { finished: true });
  expect(tasks.describe(2000, 500)).toEqual([phrases[1]]);
});
