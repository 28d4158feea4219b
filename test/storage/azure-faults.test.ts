import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { openStorage } from "../../src/storage/open.js";
import { listed } from "./contract.js";
import { retryContract } from "./retry-contract.js";

vi.mock("node:timers/promises", { spy: true });

const FOLDER = Symbol("folder");

/** A minimal account with a hierarchical namespace. `fault` sees each request first, and returns true if it has answered. */
async function faultyAzure(fault, signal?) {
  const blobs = new Map();
  const below = (prefix) => [...blobs.keys()].filter((name) => name.startsWith(prefix));
  const describe = (name) => {
    const metadata = blobs.get(name) === FOLDER ? "<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>" : "";
    return `<Blob><Name>${name}</Name><Properties><Content-Length>0</Content-Length></Properties>${metadata}</Blob>`;
  };
  const server = createServer(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, "http://azure");
    const name = decodeURIComponent(pathname).replace("/account/lake/", "");
    const body = await buffer(request);
    const answer = (status, content = "", headers = {}) => {
      response.writeHead(status, { etag: "1", "content-length": content.length, ...headers }).end(content);
      return true;
    };
    const fail = (status, code) => answer(status, "", { "x-ms-error-code": code });
    if (fault({ request, response, query, fail })) return;
    if (query.get("comp") === "list") {
      const found = below(query.get("prefix")).map(describe).join("");
      answer(200, `<EnumerationResults><Blobs>${found}</Blobs></EnumerationResults>`, {
        "content-type": "application/xml",
      });
    } else if (request.method === "PUT") {
      for (const { index } of name.matchAll(/\//g)) blobs.set(name.slice(0, index), FOLDER);
      blobs.set(name, body);
      answer(201);
    } else if (!blobs.has(name)) fail(404, "BlobNotFound");
    else if (request.method !== "DELETE") answer(200, blobs.get(name));
    else if (below(`${name}/`).length > 0) fail(409, "DirectoryNotEmpty");
    else blobs.delete(name) && answer(202);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("AZURE_STORAGE_CONNECTION_STRING", undefined);
  vi.stubEnv("AZURE_STORAGE_ENDPOINT", `http://127.0.0.1:${server.address().port}/account`);
  vi.stubEnv("AZURE_STORAGE_ACCOUNT_NAME", "account");
  vi.stubEnv("AZURE_STORAGE_ACCOUNT_KEY", "a2V5");
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close().closeAllConnections();
  });
  return { blobs, server, storage: await openStorage("az://lake/t", {}, signal) };
}

retryContract(faultyAzure);

test("empty folders go, the deepest first, but not one that has gained a file meanwhile", async () => {
  let deletes = 0;
  const { storage, blobs } = await faultyAzure(({ request }) => {
    if (request.method === "DELETE" && ++deletes === 4) blobs.set("t/c=1/late", Buffer.from("x"));
  });
  const gone = ["a=1/b=2/f", "a=2/b=1/f", "c=1/f"];
  for (const path of ["a=1/b=1/f", ...gone]) await storage.put(path, Buffer.from("x"));
  for (const path of gone) await storage.delete(path);
  await storage.removeEmptyFolders();
  expect([...blobs.keys()]).toEqual(["t", "t/a=1", "t/a=1/b=1", "t/a=1/b=1/f", "t/c=1", "t/c=1/late"]);
});

test("a lake or a table whose name ends in a dot is refused, since its log would list as empty", async () => {
  const { storage } = await faultyAzure(() => false);
  await expect(listed(storage.at("Inc."), "_delta_log")).rejects.toMatchObject({
    exitCode: 2,
    message: expect.stringContaining("t/Inc./_delta_log/"),
  });
});

test("the listing of one folder starts where it is asked to", async () => {
  const starts = [];
  const { storage } = await faultyAzure(({ query }) => void (query.has("comp") && starts.push(query.get("startFrom"))));
  for (const name of ["c", "a", "b"]) await storage.put(`log/${name}`, Buffer.from("x"));
  expect(await listed(storage, "log", { after: "log/a" })).toEqual(["log/b", "log/c"]);
  expect(await listed(storage, "log", { after: "log/a", recursive: true })).toEqual(["log/b", "log/c"]);
  expect(starts).toEqual(["t/log/a", null]);
});
