// Bundles each command into one file, which starts several times faster than a tree of ES modules.
// With --library it also compiles the library, which takes longer and only the package needs.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const commands = {
  pg2delta: "src/cli/main.ts",
  conselhos: "src/conselhos/cli/main.ts",
  // Not a command: the worker threads of both start from it.
  worker: "src/sync/ranges/worker.ts",
};

// Large, rarely needed, or reliant on their own files: these load from node_modules when first used.
const external = ["@aws-sdk/*", "@azure/*", "pino", "pg-native", "iconv-lite", "undici", "apache-arrow"];

/** A command that is starting meanwhile gets the old file or the new, never half of one. */
function replace(path, text, mode) {
  writeFileSync(`${path}.${process.pid}`, text, { mode });
  renameSync(`${path}.${process.pid}`, path);
}

mkdirSync("dist", { recursive: true });
for (const [name, entry] of Object.entries(commands)) {
  const { outputFiles } = await build({
    entryPoints: [entry],
    write: false,
    bundle: true,
    platform: "node",
    target: "node20",
    format: "cjs",
    external,
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: "none",
    supported: { "dynamic-import": false },
    // With no `navigator`, as on Node 20, pg loads all of `fetch` only to learn that this is not Cloudflare.
    define: { "import.meta.url": "__moduleUrl", navigator: '{ "userAgent": "Node.js" }' },
    logLevel: "warning",
  });
  // The launcher reads it as Latin-1, the quickest; esbuild escapes all but regular expressions.
  const code = outputFiles[0].text.replace(
    /[^\0-\x7f]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const digest = createHash("sha256").update(code).digest("hex").slice(0, 16);
  const head =
    '(function (require, __filename) { const __moduleUrl = require("node:url").pathToFileURL(__filename).href;';
  replace(`dist/${name}.bundle.cjs`, `${head}\n${code}\n}) // ${digest}\n`);
  replace(`dist/${name}.cjs`, readFileSync("scripts/launcher.cjs"), 0o755);
}

if (process.argv.includes("--library")) {
  rmSync("dist/lib", { recursive: true, force: true });
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.lib.json"], { stdio: "inherit" });
}
