import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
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
  query: ["config", "postgres", "columnar", "pipeline", "capture", "sync"],
  pipeline: ["config", "query", "postgres", "delta", "storage", "sync"],
  capture: ["pipeline", "query", "postgres", "columnar", "sync"],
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
      text.matchAll(/(?:^(?:import|export|\})[^"\n]*from |import\()"([^"]+)"/gm),
      (match) => match[1],
    );
    return { path, text, imports, folder: folderOf(path) };
  });

function folderOf(path) {
  return path.includes("/") ? path.split("/")[0] : "";
}

test("imports point one way", () => {
  const wrong = sources
    .filter(({ path }) => path !== "index.ts")
    .flatMap(({ path, folder, imports }) =>
      imports
        .filter((name) => name.startsWith("."))
        .map((name) => folderOf(relative(".", join(dirname(path), name))))
        .filter((target) => target !== "" && target !== folder && !MAY_IMPORT[folder]?.includes(target))
        .map((target) => `${path} imports ${target}`),
    );
  expect(wrong).toEqual([]);
});

test.each([
  [/^hyparquet|zstd/, "parquet"],
  [/^@aws-sdk/, "storage"],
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
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  expect([...new Set(used)].sort()).toEqual(Object.keys(dependencies).sort());
});
