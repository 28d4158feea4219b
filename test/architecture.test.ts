import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** What each folder of src/ may import, besides itself and the files at the top. */
const MAY_IMPORT = {
  storage: ["io"],
  columnar: [],
  io: [],
  config: ["io", "storage", "postgres"],
  parquet: ["columnar", "storage"],
  delta: ["columnar", "parquet", "storage"],
  postgres: ["columnar"],
  load: ["config", "io", "postgres", "parquet", "storage"],
  query: ["config", "postgres", "columnar"],
  state: ["config", "query", "postgres", "delta", "storage"],
  tables: ["config", "state", "query", "postgres", "delta", "columnar", "storage"],
  capture: ["config", "tables", "state", "query", "postgres", "delta", "columnar", "storage"],
  write: ["config", "capture", "tables", "state", "query", "postgres", "delta", "columnar", "storage"],
  pipeline: ["config", "write", "capture", "tables", "state", "query", "postgres", "delta", "storage"],
  health: ["config", "pipeline", "tables", "state", "load", "postgres", "delta", "columnar", "storage"],
  commands: [
    "config",
    "health",
    "pipeline",
    "write",
    "capture",
    "tables",
    "state",
    "query",
    "postgres",
    "delta",
    "columnar",
    "storage",
  ],
  cli: ["commands", "io", "query", "config", "pipeline", "health", "load", "delta", "storage"],
};

const ENTRIES = ["index.ts", "kit.ts"];

const sources = read("src");
const application = read("apps/conselhos/src");

function read(root) {
  return readdirSync(root, { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .map((path) => {
      const text = readFileSync(join(root, path), "utf8");
      const imports = Array.from(
        text.matchAll(/(?:^(?:import|export|\})[^"\n]*from |import\(|url\)\.resolve\()"([^"]+)"/gm),
        (match) => match[1],
      );
      const modules = imports
        .filter((name) => name.startsWith("."))
        .map((name) => join(dirname(path), name).replace(/\.js$/, ".ts"));
      return { path, text, imports, modules, folder: folderOf(path) };
    });
}

function isEntry(name) {
  return /^pg2delta($|\/)/.test(name);
}

function folderOf(path) {
  return path.includes("/") ? path.split("/")[0] : "";
}

test("imports point one way", () => {
  const wrong = sources
    .filter(({ path }) => !ENTRIES.includes(path))
    .flatMap(({ path, folder, modules }) =>
      modules
        .map(folderOf)
        .filter((target) => target !== "" && target !== folder && !MAY_IMPORT[folder]?.includes(target))
        .map((target) => `${path} imports ${target}`),
    );
  expect(wrong).toEqual([]);
});

test.each([
  ["the engine", sources],
  ["the application", application],
])("in each folder of %s, files and subfolders form no circle, not even of types", (_, files) => {
  // An import joins the two entries of the deepest folder that holds both files.
  const edges = new Map();
  for (const { path, modules } of files) {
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

test("the application reaches the engine only through its entries, and the engine uses neither", () => {
  const leaving = ({ modules }) => modules.some((path) => path.startsWith(".."));
  const usesEntry = ({ modules, imports }) => modules.some((path) => ENTRIES.includes(path)) || imports.some(isEntry);
  const wrong = [...[...application, ...sources].filter(leaving), ...sources.filter(usesEntry)];
  expect(wrong.map(({ path }) => path)).toEqual([]);
});

test.each([
  [/^hyparquet|zstd/, "parquet"],
  [/^@aws-sdk|^@azure/, "storage"],
  [/^pg($|-|pass)/, "postgres"],
])("only one folder uses the libraries %s", (library, home) => {
  const users = [...sources, ...application].filter(({ imports }) =>
    imports.some((name) => !name.startsWith(".") && library.test(name)),
  );
  expect([...new Set(users.map(({ folder }) => folder))]).toEqual([home]);
});

test("the library never prints or exits", () => {
  const library = sources.filter(({ folder }) => folder !== "cli");
  expect(
    library.filter(({ text }) => /console\.\w+\(|process\.(exit|stdout|stderr)/.test(text)).map(({ path }) => path),
  ).toEqual([]);
});

test("the dependencies are what the library imports; the build inlines what only the commands do", () => {
  const packagesOf = (files) => {
    const names = files.flatMap(({ imports }) => imports).filter((name) => !/^(\.|node:)/.test(name) && !isEntry(name));
    return [...new Set(names.map((name) => /^(@[^/]+\/)?[^/]+/.exec(name)[0]))].sort();
  };
  const { dependencies, peerDependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const installed = Object.keys({ ...dependencies, ...peerDependencies }).sort();
  expect(packagesOf(sources.filter(({ folder }) => folder !== "cli"))).toEqual(installed);
  const inlined = packagesOf([...sources, ...application]).filter((name) => !installed.includes(name));
  expect(inlined.filter((name) => !(name in devDependencies))).toEqual([]);
});
