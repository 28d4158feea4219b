import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** What each folder of src/ may import, besides itself and the files at the top. */
const MAY_IMPORT = {
  storage: ["io"],
  columnar: [],
  io: [],
  config: ["io", "storage"],
  parquet: ["columnar", "storage"],
  delta: ["columnar", "parquet", "storage"],
  postgres: ["columnar"],
  load: ["config", "io", "postgres", "parquet", "storage"],
  query: ["config", "postgres", "columnar"],
  pipeline: ["columnar", "config", "query", "postgres", "delta", "storage"],
  capture: ["config", "pipeline", "query", "postgres", "delta", "columnar"],
  sync: ["config", "capture", "pipeline", "query", "postgres", "delta", "columnar", "storage"],
  health: ["config", "sync", "pipeline", "load", "postgres", "delta", "columnar", "storage"],
  commands: ["config", "health", "sync", "capture", "pipeline", "query", "postgres", "delta", "columnar", "storage"],
  cli: ["commands", "io", "query", "config", "sync", "pipeline", "health", "load", "delta", "storage"],
  conselhos: ["cli", "io", "commands", "config", "sync", "postgres", "delta", "storage"],
};

const sources = readdirSync("src", { recursive: true })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => {
    const text = readFileSync(join("src", path), "utf8");
    const imports = Array.from(
      text.matchAll(/(?:^(?:import|export|\})[^"\n]*from |import\(|url\)\.resolve\()"([^"]+)"/gm),
      (match) => match[1],
    );
    const modules = imports
      .filter((name) => name.startsWith("."))
      .map((name) => join(dirname(path), name).replace(/\.js$/, ".ts"));
    return { path, text, imports, modules, folder: folderOf(path) };
  });

function folderOf(path) {
  return path.includes("/") ? path.split("/")[0] : "";
}

test("imports point one way", () => {
  const wrong = sources
    .filter(({ path }) => path !== "index.ts")
    .flatMap(({ path, folder, modules }) =>
      modules
        .map(folderOf)
        .filter((target) => target !== "" && target !== folder && !MAY_IMPORT[folder]?.includes(target))
        .map((target) => `${path} imports ${target}`),
    );
  expect(wrong).toEqual([]);
});

test("inside each folder too: its files and subfolders form no circle, not even of types", () => {
  // An import joins the two entries of the deepest folder that holds both files.
  const edges = new Map();
  for (const { path, modules } of sources) {
    for (const target of modules) {
      const [from, to] = [path.split("/"), target.split("/")];
      const depth = from.findIndex((part, at) => part !== to[at]) + 1;
      const entry = from.slice(0, depth).join("/");
      edges.set(entry, new Set(edges.get(entry)).add(to.slice(0, depth).join("/")));
    }
  }
  const circles = [];
  const cleared = new Set();
  const visit = (entry, trail) => {
    if (trail.includes(entry)) return circles.push([...trail.slice(trail.indexOf(entry)), entry].join(" > "));
    if (cleared.has(entry)) return;
    for (const next of edges.get(entry) ?? []) visit(next, [...trail, entry]);
    cleared.add(entry);
  };
  for (const entry of edges.keys()) visit(entry, []);
  expect(circles).toEqual([]);
});

test("the council application imports only these modules of the engine", () => {
  const allowed = [
    /^(index|errors|runtime|units)\.ts$/,
    /^(io|cli\/kit)\//,
    /^postgres\/connection\.ts$/,
    // The library's own loadConfig, DeltaTable and sync, without the start-up cost of all of index.ts.
    /^(config\/load|delta\/table|commands\/sync)\.ts$/,
  ];
  const imported = sources.filter(({ folder }) => folder === "conselhos").flatMap(({ modules }) => modules);
  const engine = new Set(imported.filter((path) => folderOf(path) !== "conselhos"));
  expect([...engine].filter((path) => !allowed.some((pattern) => pattern.test(path)))).toEqual([]);
});

test.each([
  [/^hyparquet|zstd/, "parquet"],
  [/^@aws-sdk|^@azure/, "storage"],
  [/^pg($|-|pass)/, "postgres"],
])("only one folder uses the libraries %s", (library, home) => {
  const users = sources.filter(({ imports }) => imports.some((name) => !name.startsWith(".") && library.test(name)));
  expect([...new Set(users.map(({ folder }) => folder))]).toEqual([home]);
});

test("the library never prints or exits", () => {
  const library = sources.filter(({ folder }) => folder !== "cli" && folder !== "conselhos");
  expect(
    library.filter(({ text }) => /console\.\w+\(|process\.(exit|stdout|stderr)/.test(text)).map(({ path }) => path),
  ).toEqual([]);
});

test("every dependency is used, and every import is a dependency", () => {
  const packageOf = (name) => /^(@[^/]+\/)?[^/]+/.exec(name)[0];
  const used = sources.flatMap(({ imports }) => imports.filter((name) => !/^(\.|node:)/.test(name)).map(packageOf));
  const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  expect([...new Set(used)].sort()).toEqual(Object.keys({ ...dependencies, ...peerDependencies }).sort());
});
