import { expect, test } from "vitest";
import { untestedVersion } from "../../src/postgres/server.js";

test("only a server outside the tested versions gets a warning", () => {
  const warnings = [130020, 140000, 180009, 190000].map((version) => untestedVersion({ version })?.message);
  const tested = "pg2delta is tested on Postgres 14 to 18";
  expect(warnings).toEqual([
    `${tested}, and this server is 13`,
    undefined,
    undefined,
    `${tested}, and this server is 19`,
  ]);
});
