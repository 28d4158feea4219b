import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { openStorage } from "../../src/storage/open.js";
import { createTable } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";
import { s3Environment } from "../support/minio.js";
import { listed } from "./contract.js";
import { retryContract } from "./retry-contract.js";

vi.mock("node:timers/promises", { spy: true });

/** A minimal S3 that misbehaves on request: `fault` sees each request first, and returns true if it has answered. */
async function faultyS3(fault, signal?) {
  const objects = new Map();
  const server = createServer(async (request, response) => {
    const { pathname: key, searchParams: query } = new URL(request.url, "http://s3");
    const body = await buffer(request);
    const answer = (status, content?) => Boolean(response.writeHead(status).end(content));
    const fail = (status, code) => answer(status, `<Error><Code>${code}</Code><Message>${code}</Message></Error>`);
    const store = () => objects.set(key, body);
    if (fault({ request, body, response, key, query, answer, fail, store })) return;
    if (query.has("list-type")) answer(200, "<ListBucketResult></ListBucketResult>");
    else if (request.method === "DELETE") objects.delete(key) && answer(204);
    else if (request.method !== "PUT") objects.has(key) ? answer(200, objects.get(key)) : fail(404, "NoSuchKey");
    else if (request.headers["if-none-match"] && objects.has(key)) fail(412, "PreconditionFailed");
    else store() && answer(200);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  for (const [name, value] of Object.entries(s3Environment(endpoint))) vi.stubEnv(name, value);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close().closeAllConnections();
  });
  return { objects, endpoint, server, storage: await openStorage("s3://bucket/t", { endpoint }, signal) };
}

retryContract(faultyS3);

const FIRST_COMMIT = "/bucket/t/_delta_log/00000000000000000000.json";

test.each([
  ["ignores", ({ request }) => void delete request.headers["if-none-match"]],
  ["does not support", ({ request, fail }) => request.headers["if-none-match"] && fail(501, "NotImplemented")],
])("a server that %s the condition is refused before any commit", async (words, fault) => {
  const { storage, objects } = await faultyS3(fault);
  await expect(createTable({ storage })).rejects.toMatchObject({
    code: "SERVER_UNSUITABLE",
    message: expect.stringContaining(`${words} If-None-Match`),
  });
  expect(objects.size).toBe(0);
});

test.each([
  ["a concurrent write", ({ fail }) => fail(409, "ConditionalRequestConflict")],
  ["a server's error", ({ fail }) => fail(500, "InternalError")],
  ["a lost answer, whose retry finds the first attempt", ({ store, response }) => store() && response.destroy()],
])("a commit survives %s", async (_, fault) => {
  let faults = 0;
  const { storage, objects } = await faultyS3((call) => call.key === FIRST_COMMIT && faults++ === 0 && fault(call));
  expect((await createTable({ storage })).snapshot.version).toBe(0);
  expect([...objects.keys()]).toEqual([FIRST_COMMIT]);
  expect(faults).toBeGreaterThan(1);
});

test("a multipart upload that fails is aborted", async () => {
  const aborted = [];
  const { storage } = await faultyS3(({ request, query, answer, fail }) => {
    if (query.has("uploads")) return answer(200, "<Result><UploadId>u1</UploadId></Result>");
    if (request.method === "DELETE") return aborted.push(query.get("uploadId")) && answer(204);
    return fail(403, "AccessDenied");
  });
  const writer = storage.create("big");
  await writer.write([Buffer.alloc(17 * 2 ** 20)]);
  await expect(writer.close()).rejects.toMatchObject({
    message: "cannot write s3://bucket/t/big: AccessDenied (HTTP 403)",
    remedy: expect.stringContaining("s3:PutObject"),
    exitCode: 2,
  });
  expect(aborted).toEqual(["u1"]);
});

test("a bucket under Object Lock gets the MD5 of each object and part, once it has asked", async () => {
  let refusals = 0;
  const { storage, endpoint } = await faultyS3(({ request, body, query, answer }) => {
    if (request.method === "POST") return answer(200, `<R>${query.has("uploads") ? "<UploadId>u</UploadId>" : ""}</R>`);
    if (request.method !== "PUT") return false;
    if (request.headers["content-md5"] === createHash("md5").update(body).digest("base64")) return false;
    refusals++;
    const message = "Content-MD5 OR x-amz-checksum- HTTP header is required for requests with Object Lock parameters";
    return answer(400, `<Error><Code>InvalidRequest</Code><Message>${message}</Message></Error>`);
  });
  expect((await createTable({ storage })).snapshot.version).toBe(0);
  const writer = (await openStorage("s3://other/t", { endpoint })).create("big");
  await writer.write([Buffer.alloc(17 * 2 ** 20)]);
  await writer.close();
  expect(refusals).toBe(2);
});

test.each(["x", "xa"])("a directory bucket (--%s-s3), which lists in no order, is sorted here", async (kind) => {
  const { endpoint } = await faultyS3(({ query, answer, fail }) => {
    if (query.has("start-after")) return fail(501, "NotImplemented");
    const keys = ["c", "a", "d", "b"].map((name) => `<Contents><Key>t/${name}</Key></Contents>`);
    const folders = ["y", "x"].map((name) => `<CommonPrefixes><Prefix>t/${name}/</Prefix></CommonPrefixes>`);
    return answer(200, `<ListBucketResult>${[...keys, ...folders].join("")}</ListBucketResult>`);
  });
  vi.stubEnv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true");
  const storage = await openStorage(`s3://lake--usw2-az1--${kind}-s3/t`, { endpoint });
  expect(await listed(storage, "", { after: "a" })).toEqual(["b", "c", "d"]);
  expect(await storage.folders()).toEqual(["x", "y"]);
});

test("a location with no bucket, or an endpoint that is no URL, is refused", async () => {
  const { endpoint } = await faultyS3(() => false);
  await expect(openStorage("s3:///t", { endpoint })).rejects.toThrow("names no bucket");
  await expect(openStorage("s3://bucket", { endpoint: endpoint.slice(7) })).rejects.toThrow("is not a URL");
});

test("opening a bucket at each run, as a watch does, needs no further connection or probe", async () => {
  const sockets = new Set();
  let probes = 0;
  const { endpoint } = await faultyS3(({ request }) => {
    sockets.add(request.socket);
    if (request.method === "DELETE") probes++;
  });
  for (let run = 0; run < 5; run++) {
    await (await openStorage("s3://bucket/t", { endpoint })).putIfAbsent(`f${run}`, Buffer.from("x"));
  }
  expect([sockets.size, probes]).toEqual([1, 1]);
});

test("the objects that stand for folders go when no file is under them", async () => {
  const deleted = [];
  const { storage } = await faultyS3(({ request, key, answer }) => {
    if (request.method === "DELETE") return deleted.push(key) && answer(204);
    const keys = ["", "a/", "a/f", "b/"].map((name) => `<Contents><Key>t/${name}</Key></Contents>`);
    return answer(200, `<ListBucketResult>${keys.join("")}</ListBucketResult>`);
  });
  await storage.removeEmptyFolders();
  expect(deleted).toEqual(["/bucket/t/b/"]);
});

test("a file on its way to the bucket has no name on disk, so a kill leaves nothing there", async () => {
  const { storage } = await faultyS3(() => false);
  const folder = tempFolder();
  vi.stubEnv("TMPDIR", folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  const writer = storage.create("f");
  await writer.write([Buffer.from("private")]);
  expect(readdirSync(folder)).toEqual([]);
  await writer.abort();
});
