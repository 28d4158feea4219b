import { expect } from "vitest";
import { Pg2DeltaError } from "../../src/errors.js";
import { onStorage } from "./pipeline.js";

const WRITES = /^(put|write|close|delete)/;
const HEALTH_FILE = /\/(alerts|runs|freshness|paced)\.json$/;

/**
 * A lake that takes `writes` writes and fails every later one. With `answerLost`, the first that fails takes effect all
 * the same. `around` is for `onStorage`; `done` lists what took effect, and `struck` what failed.
 */
export function crashAfter(writes, { answerLost = false, methods = WRITES } = {}) {
  const crash = {
    done: [],
    struck: [],
    async around(method, path, proceed) {
      if (!methods.test(method)) return proceed();
      const left = writes--;
      if (left <= 0) crash.struck.push(`${method} ${path}`);
      if (left > 0 || (left === 0 && answerLost)) {
        const result = await proceed();
        crash.done.push(`${method} ${path}`);
        if (left > 0) return result;
      }
      throw new Pg2DeltaError("STORAGE_ERROR", "crash");
    },
    /** Only the health files may fail in silence: they are then kept on this machine. */
    expectToldIn(text) {
      const lost = crash.struck.filter((write) => !HEALTH_FILE.test(write));
      if (lost.length > 0) expect(text, `nothing told of ${lost}`).toContain("crash");
    },
  };
  return crash;
}

/** Syncs over `crashAfter`, and returns that crash. If it struck, the sync must fail of it or warn; if not, succeed. */
export async function syncAndCrash(p, writes, options?) {
  const crash = crashAfter(writes, options);
  const error = await p.sync({ storage: await onStorage(p, crash.around) }).then(
    () => undefined,
    (thrown) => thrown,
  );
  if (error && !(crash.struck.length > 0 && error.message.includes("crash"))) throw error;
  crash.expectToldIn(error?.message ?? p.warnings.join("\n"));
  return crash;
}
