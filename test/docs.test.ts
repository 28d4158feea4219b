import { execFile, execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { hasPostgresPrograms } from "./support/cluster.js";
import { createDatabase, tempFolder } from "./support/fixtures.js";

const FENCE = /^```(\w*)\n(.*?)^```$/gms;
const prose = (page) => readFileSync(page, "utf8").replace(FENCE, "");

/** As GitHub makes them from headings. */
function anchorsOf(page) {
  return [...prose(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

it("has a target for every relative link and anchor", () => {
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.md"]);
  const pages = String(listing).split("\0").filter(existsSync);
  const links = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)/g)].map(([link, path, anchor]) => ({
      where: `${page}: ${link}`,
      target: path ? join(dirname(page), path) : page,
      anchor,
    })),
  );
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(links.length).toBeGreaterThan(50);
  expect(broken.map(({ where }) => where)).toEqual([]);
});

// Each `sh` block is run, and must print the lines of the `text` block after it. The `shell` block starts a server,
// for which the tests' own stands in.
it.skipIf(!hasPostgresPrograms)("runs the tutorial as it is written", async () => {
  const db = await createDatabase();
  const cwd = tempFolder();
  const env = {
    ...process.env,
    PATH: `${process.env.PG_BIN}:${process.env.PATH}`,
    DATABASE_URL: db.url,
    NODE: process.execPath,
    COMMAND: resolve("dist/pg2delta.cjs"),
  };
  // What a sync cost the server varies.
  const withoutCost = (line) => line.replace(/^(\w+ (?:initial|incremental) .*) \S+ \S+$/, "$1");
  const linesOf = (text) => text.trim().replace(/ +/g, " ").split("\n").map(withoutCost);
  let printed = [];
  for (const [, language, body] of readFileSync("docs/tutorial.md", "utf8").matchAll(FENCE)) {
    if (language === "text") expect(printed).toEqual(expect.arrayContaining(linesOf(body)));
    if (language !== "sh") continue;
    const script = `pg2delta() { "$NODE" "$COMMAND" "$@"; }\n${body}`;
    printed = linesOf((await promisify(execFile)("sh", ["-ec", script], { cwd, env })).stdout);
  }
  expect(printed).toContainEqual(expect.stringMatching(/^revenue equal/));
  expect(await db.sql("select 1 from pg_replication_slots where database = current_database()")).toEqual([]);
});
