// Bundles each command into one CommonJS file, which starts several times faster than a tree of ES modules.
import { chmodSync, existsSync } from "node:fs";
import { build } from "esbuild";

const commands = { pg2delta: "src/cli/main.ts", conselhos: "src/conselhos/cli/main.ts" };

// Large, rarely needed, or reliant on their own files: these load from node_modules when first used.
const external = ["@aws-sdk/*", "@bokuweb/zstd-wasm", "pino", "pg-native"];

for (const [name, entry] of Object.entries(commands)) {
  if (!existsSync(entry)) continue;
  const outfile = `dist/${name}.cjs`;
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: "node",
    target: "node20",
    format: "cjs",
    external,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__moduleUrl" },
    banner: { js: '#!/usr/bin/env node\nconst __moduleUrl = require("node:url").pathToFileURL(__filename).href;' },
    logLevel: "warning",
  });
  chmodSync(outfile, 0o755);
}
