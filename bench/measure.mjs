import { spawn } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Runs a program to its end. `seconds` is the whole process; `extra` is what it wrote to descriptor 3. */
export function timed(program, args, options = {}) {
  return new Promise((resolve, reject) => {
    const start = performance.now();
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe", "pipe"], ...options });
    const text = ["", "", "", ""];
    for (const fd of [1, 2, 3]) {
      child.stdio[fd]?.on("data", (chunk) => {
        text[fd] += chunk;
      });
    }
    child.on("error", reject).on("close", (code) => {
      if (code !== 0)
        reject(new Error(`${program} ${args.join(" ").slice(0, 200)} exited with ${code}:\n${text[1]}${text[2]}`));
      else resolve({ seconds: (performance.now() - start) / 1000, stdout: text[1], extra: text[3] });
    });
  });
}

/** Runs a built command with --json, and gives its time, its processor time, its peak memory and its report. */
export async function timedCommand(command, args, options) {
  const all = ["--require", inProject("bench/peak.cjs"), inProject(`dist/${command}.cjs`), ...args, "--json"];
  const { seconds, stdout, extra } = await timed(process.execPath, all, options);
  return { seconds, ...JSON.parse(extra), report: JSON.parse(stdout) };
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(share * values.length) - 1)];
}

/** The run whose time is the median, with the highest peak of any. */
export function typical(runs) {
  const seconds = median(runs.map((run) => run.seconds));
  const peaks = runs.flatMap((run) => run.peakBytes ?? []);
  return {
    ...runs.find((run) => run.seconds === seconds),
    peakBytes: peaks.length ? Math.max(...peaks) : undefined,
    runs: runs.length,
  };
}

export function folderBytes(folder) {
  const sizes = readdirSync(folder, { recursive: true }).map((path) => statSync(join(folder, path)));
  return sizes.reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0);
}

/** Loads TypeScript modules of the project, as one. */
export async function loadSources(...paths) {
  const { build } = await import("esbuild");
  // One folder below the root, as the commands are, so that it finds sql/ as they do.
  const outfile = inProject("dist/bench-sources.mjs");
  const contents = paths.map((path) => `export * from ${JSON.stringify(inProject(path))};`).join("\n");
  const stdin = { contents, resolveDir: inProject("") };
  await build({ stdin, outfile, bundle: true, platform: "node", format: "esm", packages: "external" });
  return import(outfile);
}
