// Bundles each command into one file, which starts several times faster than a tree of ES modules.
// With --library it also compiles the library, which takes longer and only the package needs.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { build } from "esbuild";
import { notices } from "./notices.mjs";

const commands = {
  pg2delta: "src/cli/main.ts",
  conselhos: "apps/conselhos/src/cli/main.ts",
  // Not a command: the worker threads of both start from it.
  worker: "src/write/ranges/worker.ts",
};

// Large, rarely needed, or reliant on their own files: these load from node_modules when first used.
const external = ["@aws-sdk/*", "@azure/*", "pg-native", "undici", "apache-arrow", "libpg-query"];

/**
 * esbuild runs every module that an entry names as soon as any of it is imported, which would undo the lazy imports.
 * So each file of an application gets its own copy of the entry, with only the lines that it asks for.
 */
const narrowEntries = {
  name: "narrow-entries",
  setup(bundler) {
    const { paths } = JSON.parse(readFileSync("tsconfig.json", "utf8")).compilerOptions;
    bundler.onResolve({ filter: /^pg2delta(\/kit)?$/ }, ({ path, importer }) => {
      const [, names] = new RegExp(`import \\{([^}]*)\\} from "${path}"`).exec(readFileSync(importer, "utf8"));
      const values = names.replace(/type \w+/g, "").match(/\w+/g) ?? [];
      return { path: `${path}?${values}`, namespace: "entry", pluginData: { entry: paths[path][0], values } };
    });
    bundler.onLoad({ filter: /./, namespace: "entry" }, ({ pluginData: { entry, values } }) => {
      const lines = readFileSync(entry, "utf8").match(/^export \{[^;]*;/gm);
      const wanted = lines.filter((line) => values.some((name) => new RegExp(` ${name}[,\\s]`).test(line)));
      return { contents: wanted.join("\n"), loader: "ts", resolveDir: dirname(entry) };
    });
  },
};

/** commander loads child_process, which takes 3 ms, for subcommands that are programs of their own. We have none. */
const withoutSubprograms = {
  name: "without-subprograms",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      /node_modules.commander/.test(importer) ? { path, namespace: "unused" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "" }));
  },
};

/** A command that is starting meanwhile gets the old file or the new, never half of one. */
function replace(path, text, mode) {
  writeFileSync(`${path}.${process.pid}`, text, { mode });
  renameSync(`${path}.${process.pid}`, path);
}

const inlined = [];
mkdirSync("dist", { recursive: true });
for (const [name, entry] of Object.entries(commands)) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    write: false,
    metafile: true,
    bundle: true,
    platform: "node",
    target: "node20",
    format: "cjs",
    external,
    plugins: [narrowEntries, withoutSubprograms],
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: "none",
    supported: { "dynamic-import": false },
    // With no `navigator`, as on Node 20, pg loads all of `fetch` only to learn that this is not Cloudflare.
    define: { "import.meta.url": "__moduleUrl", navigator: '{ "userAgent": "Node.js" }' },
    logLevel: "warning",
  });
  inlined.push(...Object.keys(Object.values(metafile.outputs)[0].inputs));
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
replace("dist/NOTICES.txt", notices(inlined));

if (process.argv.includes("--library")) {
  rmSync("dist/lib", { recursive: true, force: true });
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.lib.json"], { stdio: "inherit" });
}
