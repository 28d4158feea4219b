import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

const alias = { "pg2delta/kit": resolve("src/kit.ts"), pg2delta: resolve("src/index.ts") };

const everyFile = {
  alias,
  setupFiles: ["test/support/restore.ts"],
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

const wholeRun = { alias, globalSetup: ["test/support/global-setup.ts"] };

/** These need Python, MinIO or a browser; `vitest run --config vitest.interop.config.ts` runs them. */
export const interop = {
  ...everyFile,
  ...wholeRun,
  include: ["test/interop/**/*.test.ts", "apps/*/test/interop/**/*.test.ts"],
  maxWorkers: Math.min(4, availableParallelism() + 1),
};

/** Crashes, restarts, races and other long stories. `make test` leaves them to `make chaos`; CI runs them on other servers. */
const LONG_FILES = [
  "apps/conselhos/test/chaos.test.ts",
  "apps/conselhos/test/database/{backup,lifecycle,docker}.test.ts",
  "test/{derived,tenants,left-out}-model.test.ts",
  "test/capture/keys.test.ts",
  "test/commands/erase.test.ts",
  "test/health/alerts/notify.test.ts",
  "test/pipeline/{crash,iceberg-crash,recovery,server,setup,remedies,statements}.test.ts",
  "test/postgres/servers.test.ts",
  "test/query/{catalog,null-keys,slices}.test.ts",
  "test/write/{ranges,lake-cost,keep-columns}.test.ts",
];
const leftOut = process.env.SKIP_LONG_FILES && !process.env.FULL_SWEEPS ? LONG_FILES : [];

const mocking = ["test", "apps"]
  .flatMap((root) => readdirSync(root, { recursive: true }).map((path) => `${root}/${path}`))
  .filter((path) => path.endsWith(".test.ts") && !path.includes("/interop/"))
  .filter((path) => readFileSync(path, "utf8").includes("vi.mock("));

export default defineConfig({
  test: {
    ...wholeRun,
    // Tests wait part of the time, so one worker more than there are cores keeps them busy.
    maxWorkers: Math.min(6, availableParallelism() + 1),
    projects: [
      // Loading and warming up the source costs more than most files' tests, so files share a process.
      {
        test: {
          ...everyFile,
          name: "default",
          isolate: false,
          include: ["test/**/*.test.ts", "apps/*/test/**/*.test.ts"],
          exclude: ["**/test/interop/**", ...mocking, ...leftOut],
        },
      },
      // A mocked module would stay mocked for the next file.
      { test: { ...everyFile, name: "mocking", include: mocking, exclude: leftOut } },
    ],
  },
});
