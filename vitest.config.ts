import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // These need Python, MinIO or a browser; `vitest run --config vitest.interop.config.ts` runs them.
    exclude: ["test/interop/**"],
    globalSetup: ["test/support/global-setup.ts"],
    // Tests wait on Postgres about half the time, so two cores keep two files busy.
    maxWorkers: Math.min(4, Math.max(2, availableParallelism())),
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
