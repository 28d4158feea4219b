import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeEach, expect, it } from "vitest";
import { mockProgram } from "../apps/conselhos/test/database/support.js";
import { tempFolder } from "./support/fixtures.js";

let folder: string;

/** The real Makefile and scripts, over a node and an npm that only note their arguments. */
beforeEach(() => {
  folder = tempFolder();
  for (const path of ["Makefile", "scripts", "package.json", "package-lock.json"]) {
    cpSync(path, join(folder, path), { recursive: true });
  }
  for (const path of ["src", "apps/conselhos/src"]) mkdirSync(join(folder, path), { recursive: true });
  writeFileSync(join(folder, "src/a.ts"), "");
  const bin = join(folder, "bin");
  mockProgram(bin, "node", '[ "$1" = --version ] && echo "$NODE" || (IFS="|"; printf "%s\\n" "$*" >> calls)');
  const install = "mkdir -p node_modules; echo install >> calls";
  const build = "mkdir -p dist; touch dist/pg2delta.cjs dist/conselhos.cjs; echo build >> calls";
  mockProgram(bin, "npm", `if [ "$1" = ci ]; then ${install}; else ${build}; fi`);
});

function make(args, variables = {}) {
  const log = join(folder, "calls");
  rmSync(log, { force: true });
  const env = { PATH: join(folder, "bin") + delimiter + process.env.PATH, NODE: "v20.15.0", ...variables };
  const result = spawnSync("make", args, { cwd: folder, env, encoding: "utf8" });
  return { ...result, calls: existsSync(log) ? readFileSync(log, "utf8").trimEnd().split("\n") : [] };
}

it("lists every target, and installs nothing for it", () => {
  const { stdout, calls } = make([]);
  const targets = readFileSync("Makefile", "utf8").match(/^[a-z-]+(?=:)/gm);
  for (const target of targets.filter((name) => name !== "help")) expect(stdout).toContain(`make ${target} `);
  expect(calls).toEqual([]);
});

it("installs and builds only when something changed", () => {
  const run = ["dist/conselhos.cjs|setup|--demo", "dist/pg2delta.cjs|sync"];
  expect(make(["cdc"]).calls).toEqual(["install", "build", ...run]);
  expect(make(["cdc"]).calls).toEqual(run);
  for (const name of ["pg2delta", "conselhos"]) utimesSync(join(folder, `dist/${name}.cjs`), 1, 1);
  expect(make(["cdc"]).calls).toEqual(["build", ...run]);
});

it.each(["v18.19.0", "v21.7.3", "v22.1.0"])("stops at once on Node %s, which lacks zlib.crc32", (NODE) => {
  const { stderr, calls } = make(["cdc"], { NODE });
  expect(stderr).toContain("needs Node 20.15 or later");
  expect(calls).toEqual([]);
});

it("passes what the user types as one argument of plain text", () => {
  const text = `-a b'; touch made; "\`touch made\`" $(shell touch made) $HOME $$ * # \\`;
  for (const [target, name, expected] of [
    ["ingest-mensal", "MES", `ingest|--|${text}`],
    ["persist", "ZIP", `persist|--|${text}`],
    ["persist", "DATA", `persist|--date=${text}`],
    ["persist", "ENCODING", `persist|--encoding=${text}`],
    ["classificar", "ENCODING", `worksheet|--encoding=${text}`],
    ["classificar", "FILE", `worksheet|--|${text}`],
    ["classificar", "BUSCA", `worksheet|--search=${text}`],
    ["classificar", "REVISOR", `worksheet|--reviewer=${text}`],
    ["report", "CONSELHO", `report|--council=${text}`],
    ["report", "SEM", `report|--exclude=${text}`],
    ["deposito", "SEM", `deposit|--exclude=${text}`],
    ["restore", "FILE", `restore|--|${text}`],
  ]) {
    expect(make([target, `${name}=${text}`]).calls.at(-1)).toBe(`dist/conselhos.cjs|${expected}`);
    expect(make([target], { [name]: text }).calls.at(-1)).toBe(`dist/conselhos.cjs|${expected}`);
  }
  expect(existsSync(join(folder, "made"))).toBe(false);
});

it("finds ~/ in a path that the shell left as typed", () => {
  expect(make(["persist", "ZIP=~/a  b.zip"], { HOME: "/h" }).calls.at(-1)).toBe(
    "dist/conselhos.cjs|persist|--|/h/a  b.zip",
  );
});

it("narrows a reload to whole years, and to nothing else", () => {
  const sync = "dist/pg2delta.cjs|sync|--full";
  const lake = (...variables) => make(["lake", ...variables]);
  expect(lake().calls.at(-1)).toBe(sync);
  expect(lake("ANO_INICIO=2003", "ANO_FIM=2005").calls.at(-1)).toBe(
    `${sync}|--table|atos|--where|ano between 2003 and 2005`,
  );
  expect(lake("ANO_INICIO=2020").calls.at(-1)).toContain("ano between 2020 and 9999");
  for (const wrong of [["ANO_FIM=2005 or true"], ["ANO_INICIO=03"], ["ANO_INICIO=2005", "ANO_FIM=2003"]]) {
    expect(lake(...wrong)).toMatchObject({ status: 2, calls: [], stderr: expect.stringMatching(/^error: ANO_/) });
  }
});

it("takes YES=1 as consent, and YES=0 not", () => {
  expect(make(["reset", "YES=1"]).calls.at(-1)).toBe("dist/conselhos.cjs|reset|--yes");
  expect(make(["reset", "YES=0"]).calls.at(-1)).toBe("dist/conselhos.cjs|reset");
});
