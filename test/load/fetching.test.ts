import { statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fileActivity } from "../../src/load/activity.js";
import { loadStatus } from "../../src/load/status.js";
import { withConnection } from "../../src/postgres/connection.js";
import { runCommand } from "../support/fixtures.js";
import { ago, etagOf, failure, NOW, setUp } from "./support.js";

const heads = (...months) => months.map((count) => `HEAD ${ago(count)}`);

async function withHistory(settings = {}) {
  const scene = await setUp({ since: ago(5), key: "id", ...settings });
  for (let count = 0; count <= 7; count++) scene.files.set(ago(count), `id;name\n${count};first\n`);
  return scene;
}

test("the first run loads every month, and the usual run is three HEADs", async () => {
  const { files, requests, rows, run } = await withHistory();
  await run();
  expect(await rows()).toHaveLength(6);
  files.set(ago(4), "id;name\n4;second\n");
  await run();
  expect(requests).toEqual(heads(2, 1, 0));
  await run({ all: true });
  expect(requests).toEqual([...heads(5, 4), `GET ${ago(4)}`, ...heads(3, 2, 1, 0)]);
});

test("from and to choose the months", async () => {
  const { rows, run } = await withHistory();
  await run({ from: ago(7), to: ago(6) });
  expect(await rows("id")).toEqual([["6"], ["7"]]);
  for (const options of [{ from: "2024-4" }, { from: NOW, to: ago(1) }, { all: true, to: NOW }, { sources: ["x"] }]) {
    await expect(run(options)).rejects.toMatchObject({ code: "USAGE" });
  }
});

test("months that left the window during a pause get one last check", async () => {
  const { requests, run, sql } = await withHistory();
  await run();
  await sql("update _pg2delta.loaded_files set checked_at = $1", [`${ago(2)}-15`]);
  await run();
  expect(requests).toEqual(heads(4, 3, 2, 1, 0));
});

test.each([403, 404])("%i means unpublished, and deletes nothing", async (status) => {
  const { put, rows, warnings } = await setUp();
  const absent = { respond: (_, response) => response.writeHead(status).end() };
  expect(await put(absent)).toMatchObject({ outcome: "unpublished" });
  await put("id\n1\n");
  expect(await put(absent)).toMatchObject({ outcome: "unpublished", rows: 1 });
  expect(await rows("id")).toEqual([["1"]]);
  expect(warnings).toEqual([
    expect.stringMatching(/found no file/),
    expect.stringMatching(/no longer published/),
    expect.stringMatching(/does not count as a success/),
  ]);
});

test("with no ETag, Last-Modified and length decide", async () => {
  const { put } = await setUp();
  const headers = { "last-modified": "Mon, 01 Jan 2024 00:00:00 GMT" };
  await put({ body: "id\n1\n", headers });
  expect(await put({ body: "id\n1\n", headers })).toMatchObject({ downloaded_bytes: 0 });
  expect(await put({ body: "id\n22\n", headers })).toMatchObject({ outcome: "revised" });
  headers["last-modified"] = "Tue, 02 Jan 2024 00:00:00 GMT";
  expect(await put({ body: "id\n33\n", headers })).toMatchObject({ outcome: "revised" });
});

test("with no validators, or no HEAD, the content decides", async () => {
  const { put } = await setUp();
  const respond = (request, response) => request.method === "HEAD" && response.writeHead(405).end();
  await put({ body: "id\n1\n", headers: {} });
  expect(await put({ body: "id\n1\n", headers: {} })).toMatchObject({ outcome: "unchanged", deleted: 0 });
  expect(await put({ body: "id\n2\n", headers: {}, respond })).toMatchObject({ outcome: "revised" });
});

test("a new ETag on the same content is downloaded once", async () => {
  const { put } = await setUp();
  await put("id\n1\n");
  const again = { body: "id\n1\n", headers: { etag: '"other"' } };
  expect(await put(again)).toMatchObject({ outcome: "unchanged", downloaded_bytes: 5 });
  expect(await put(again)).toMatchObject({ outcome: "unchanged", downloaded_bytes: 0 });
});

test("the ETag recorded is that of the body, when the file changes after HEAD", async () => {
  const { files, put, sql } = await setUp();
  await put({ body: "id\n1\n", respond: () => void files.set(NOW, "id\n22\n") });
  expect(await sql("select etag from _pg2delta.loaded_files")).toEqual([{ etag: etagOf("id\n22\n") }]);
});

test.each([
  ["its length", `content-length: 7\r\n`],
  ["no length", ""],
])("a download that is cut, with %s, keeps the old month", async (_, length) => {
  const { put, rows } = await setUp();
  await put("id\n1\n");
  const body = "id\n2\n3\n";
  const cut = `HTTP/1.1 200 OK\r\nconnection: close\r\netag: ${etagOf(body)}\r\n${length}\r\nid\n2\n`;
  const respond = (request) => request.method === "GET" && request.socket.end(cut);
  await expect(put({ body, respond })).rejects.toMatchObject(failure("DOWNLOAD_FAILED", /\.csv: cannot fetch/));
  expect(await rows("id")).toEqual([["1"]]);
});

test("failures are retried, then reported without the password", async () => {
  const { put, requests, source, sql } = await setUp({ retries: 2 });
  source.url = `${source.url.replace("//", "//ana:hunter2@")}?api_key=hunter2`;
  let failures = 2;
  const respond = ({ headers }, response) => {
    expect(headers.authorization).toBe(`Basic ${btoa("ana:hunter2")}`);
    return failures-- > 0 && response.writeHead(503, { "retry-after": "0" }).end();
  };
  expect(await put({ body: "id\n1\n", respond })).toMatchObject({ outcome: "loaded" });
  failures = 9;
  const error = await put({ body: "id\n1\n", respond }).catch((thrown) => thrown);
  expect(error).toMatchObject(failure("DOWNLOAD_FAILED", /503/));
  expect(requests).toHaveLength(3);
  expect(JSON.stringify([error.report, await sql("table _pg2delta.loaded_files")])).not.toContain("hunter2");
});

test("a local path starts at the configuration's folder, and a rewrite that keeps its time is seen", async () => {
  const { folder, run } = await setUp({ url: "{yyyy} {m}.csv" });
  const path = join(folder, `${NOW.slice(0, 4)} ${Number(NOW.slice(5))}.csv`);
  writeFileSync(path, "id\n1\n");
  await run();
  expect(await run()).toMatchObject([{ outcome: "unchanged", downloaded_bytes: 0 }]);
  const { atime, mtime } = statSync(path);
  writeFileSync(path, "id\n2\n");
  utimesSync(path, atime, mtime);
  expect(await run()).toMatchObject([{ outcome: "revised" }]);
});

test("status tells how far back revisions reached, by the publisher's clock", async () => {
  const { config, files, run } = await withHistory();
  expect((await loadStatus(config())).sources).toMatchObject([{ months: [], last_success: null }]);
  await run();
  const headers = { "last-modified": new Date(`${ago(1)}-10`).toUTCString() };
  files.set(ago(5), { body: "id;name\n5;second\n", headers });
  await run({ all: true });
  const [status] = (await loadStatus(config())).sources;
  expect(status).toMatchObject({ window_months: 3, needed_window_months: 5 });
  expect(status.months.map(({ revisions }) => revisions)).toEqual([1, 0, 0, 0, 0, 0]);
  expect(status.months[0].changed_at.getTime()).toBeGreaterThan(status.months[0].loaded_at.getTime());
});

test("activity gives the last success, the last change and the newest value", async () => {
  const { config, database, put } = await setUp({ freshness: { every: "1 month", column: "At" } });
  const activity = async () =>
    (await withConnection(database.url, {}, (session) => fileActivity(session, config())))[0];
  expect(await activity()).toEqual({ name: "data", lastSuccess: null, lastChanged: null, newest: null });
  await put("at\n2024-01-02 10:00\n2024-01-01 10:00\n");
  const loaded = await activity();
  expect(loaded).toMatchObject({ lastSuccess: expect.any(Date), newest: new Date("2024-01-02T10:00Z") });
  await put("at\n").catch(() => {});
  expect(await activity()).toEqual(loaded);
});

test("the command reports each month, and exits 3 for a bad one", async () => {
  const { database, files, folder, source } = await withHistory({ since: ago(1) });
  writeFileSync(
    join(folder, "pg2delta.yaml"),
    JSON.stringify({ source: { url: database.url }, files: { data: source } }),
  );
  const pg2delta = (...args) => runCommand("pg2delta", ["load", ...args], { cwd: folder });
  files.set(NOW, "id;name\n");
  const bad = await pg2delta("--json");
  expect(bad).toMatchObject({ code: 3, stderr: expect.stringMatching(/no rows[\s\S]*--force/) });
  expect(JSON.parse(bad.stdout).sources[0].files).toMatchObject([
    { outcome: "loaded" },
    { error: { code: "BAD_INPUT" } },
  ]);
  expect(await pg2delta("data", "--force")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${NOW}  loaded`),
  });
  expect((await pg2delta("--status")).stdout).toContain("No revision seen yet");
});
