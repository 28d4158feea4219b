import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { expect, onTestFinished } from "vitest";
import { defineConfig } from "../../src/config/load.js";
import { addMonths, monthOf } from "../../src/io/months.js";
import { load } from "../../src/load/run.js";
import { createDatabase, tempFolder } from "../support/fixtures.js";

export const NOW = monthOf(new Date());
export const ago = (months) => addMonths(NOW, -months);

/** A loopback publisher. A file is a body, or `{ body, headers, respond }`; `respond` returns true to take over. */
export async function startPublisher() {
  const files = new Map();
  const requests = [];
  const server = createServer(async (request, response) => {
    const month = /(\d{4})_(\d\d)/.exec(request.url).slice(1).join("-");
    requests.push(`${request.method} ${month}`);
    const entry = files.get(month);
    if (entry === undefined) return response.writeHead(404).end();
    const file = typeof entry === "string" || entry instanceof Uint8Array ? { body: entry } : entry;
    if (await file.respond?.(request, response)) return;
    const headers = file.headers ?? { etag: etagOf(file.body) };
    response.writeHead(200, { "content-length": Buffer.byteLength(file.body), ...headers }).end(file.body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { files, requests, url: `http://127.0.0.1:${server.address().port}/data_{yyyy}_{mm}.csv` };
}

export function etagOf(body) {
  return `"${createHash("md5").update(body).digest("hex")}"`;
}

/** A database, a publisher, and a source `data` that loads from this month on into `raw.data`. */
export async function setUp(settings = {}, rest = {}) {
  const database = await createDatabase();
  const publisher = await startPublisher();
  const folder = tempFolder();
  const source = { url: publisher.url, since: NOW, table: "raw.data", retries: 0, ...settings };
  const config = () =>
    defineConfig({ ...rest, source: { url: database.url, ...rest.source }, files: { data: source } }, folder);
  const warnings = [];
  const logger = { debug() {}, info() {}, warn: (message) => warnings.push(message) };
  const run = async (options = {}) => {
    publisher.requests.length = 0;
    return (await load(config(), { logger, ...options })).sources[0].files;
  };
  const { sql } = database;
  return {
    ...publisher,
    database,
    folder,
    source,
    config,
    warnings,
    sql,
    run,
    /** Publishes a body as this month's file, and loads it. */
    async put(body, options?) {
      publisher.files.set(NOW, body);
      return (await run(options)).at(-1);
    },
    /** Each row's values as text, sorted. */
    async rows(columns = "*") {
      const query = {
        text: `select ${columns} from raw.data`,
        rowMode: "array",
        types: { getTypeParser: () => String },
      };
      return (await database.client.query(query)).rows.sort();
    },
    async types() {
      const found = await sql(
        `select attname, format_type(atttypid, atttypmod) as type from pg_attribute
         where attrelid = 'raw.data'::regclass and attnum > 0 and attname <> '_month' order by attnum`,
      );
      return Object.fromEntries(found.map(({ attname, type }) => [attname, type]));
    },
  };
}

/** Each case starts from nothing, in one database, since making one costs more than a load. */
export async function eachCase(cases, check) {
  const scene = await setUp();
  const plain = { ...scene.source };
  for (const [name, { body, settings, ...expected }] of Object.entries(cases)) {
    await scene.sql("drop table if exists raw.data");
    for (const key of Object.keys(scene.source)) delete scene.source[key];
    Object.assign(scene.source, plain, settings);
    await check(scene, await scene.put(body).catch((error) => error), name, expected);
  }
}

export function failure(code, message, remedy = /./) {
  return { code, message: expect.stringMatching(message), remedy: expect.stringMatching(remedy) };
}
