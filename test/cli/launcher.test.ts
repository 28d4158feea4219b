import { execFileSync } from "node:child_process";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "../support/fixtures.js";

/** Lasts until V8's flags have changed. */
const BUNDLE = `(function (require) {
  const { cachedDataVersionTag } = require("node:v8");
  const before = cachedDataVersionTag();
  const timer = setInterval(() => cachedDataVersionTag() === before || clearInterval(timer), 10);
}) // 0123456789abcdef
`;

const REPORT_CACHE = `const vm = require("node:vm");
vm.Script = class extends vm.Script {
  runInThisContext() {
    console.log({ undefined: "absent", true: "rejected", false: "used" }[this.cachedDataRejected]);
    return super.runInThisContext();
  }
};`;

test("a long run changes V8's flags, and yet leaves a code cache that the next run can use", () => {
  const cwd = tempFolder();
  copyFileSync("scripts/launcher.cjs", join(cwd, "long.cjs"));
  writeFileSync(join(cwd, "long.bundle.cjs"), BUNDLE);
  writeFileSync(join(cwd, "report.cjs"), REPORT_CACHE);
  const run = () => execFileSync(process.execPath, ["-r", "./report.cjs", "long.cjs"], { cwd, timeout: 60_000 });
  expect([run(), run()].join("")).toBe("absent\nused\n");
});
