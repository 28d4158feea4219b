import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ContainerSASPermissions } from "@azure/storage-blob";
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { forEachLimited } from "../../src/concurrency.js";
import { DeltaTable } from "../../src/delta/table.js";
import { openStorage } from "../../src/storage/open.js";
import { listed, storageContract } from "../storage/contract.js";
import { ACCOUNT, startAzurite } from "../support/azurite.js";
import { runCommand, tempFolder } from "../support/fixtures.js";
import { asLines, createPipeline } from "../support/pipeline.js";
import { python } from "../support/python.js";
import { sourceLines } from "./engines.js";

const ABFSS = `abfss://lake@${ACCOUNT}.dfs.core.windows.net`;

let azurite: Awaited<ReturnType<typeof startAzurite>>;
beforeAll(async () => {
  azurite = await startAzurite();
});
afterAll(() => azurite?.stop());

function stubEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

beforeEach(() => {
  for (const name of Object.keys(process.env)) if (name.startsWith("AZURE_")) vi.stubEnv(name, undefined);
  stubEnv(azurite.env);
});
afterEach(() => void vi.unstubAllEnvs());

const open = (location = azurite.location()) => openStorage(location);
const failure = (exitCode, remedy) => ({ exitCode, remedy: expect.stringContaining(remedy) });

async function expectWritable(location) {
  const storage = await open(location);
  expect(await storage.putIfAbsent("a b/f", Buffer.from("x"))).toBe(true);
  expect(await listed(storage, "", { recursive: true })).toEqual(["a b/f"]);
  await storage.delete("a b/f");
}

storageContract(open);

test("a listing goes past one page", async () => {
  const storage = await open();
  const names = Array.from({ length: 1010 }, (_, n) => `f/${String(n).padStart(4, "0")}`);
  await forEachLimited(names, 8, (name) => storage.put(name, Buffer.alloc(0)));
  expect(await listed(storage, "f")).toEqual(names);
  expect(await listed(storage, "", { recursive: true })).toEqual(names);
});

test("the folders of a hierarchical namespace are not files", async () => {
  const storage = await open();
  await storage.put("folder/file", Buffer.from("x"));
  const folder = azurite.client.getBlockBlobClient(`${storage.location.split("/").at(-1)}/folder`);
  await folder.upload("", 0, { metadata: { hdi_isfolder: "true" } });
  expect(await listed(storage, "", { recursive: true })).toEqual(["folder/file"]);
  expect([await storage.stat("folder"), await storage.read("folder")]).toEqual([undefined, undefined]);
});

test("a missing container, a wrong key and no account are errors with a remedy, not an empty table", async () => {
  const absent = await open("az://absent/t");
  for (const request of [() => absent.read("f"), () => absent.stat("f"), () => absent.folders()]) {
    await expect(request()).rejects.toMatchObject(failure(2, "Create the container"));
  }
  await expect(open("az://a b/t")).rejects.toThrow("names no container");
  stubEnv({ AZURE_STORAGE_ACCOUNT_KEY: "d3Jvbmc=" });
  await expect((await open()).stat("f")).rejects.toMatchObject(failure(2, "Check the credentials"));
  stubEnv({ AZURE_STORAGE_ACCOUNT_KEY: undefined });
  await expect(open()).rejects.toMatchObject(failure(2, "https://"));
  stubEnv({ AZURE_STORAGE_ACCOUNT_NAME: undefined });
  await expect(open()).rejects.toMatchObject(failure(2, "AZURE_STORAGE_ACCOUNT_NAME"));
});

test("a connection string serves its own account and no other", async () => {
  const text = `DefaultEndpointsProtocol=http;AccountName=${ACCOUNT};AccountKey=${azurite.key};BlobEndpoint=${azurite.endpoint}`;
  stubEnv({ AZURE_STORAGE_ACCOUNT_KEY: undefined, AZURE_STORAGE_CONNECTION_STRING: text });
  for (const root of ["az://lake", ABFSS]) await expectWritable(azurite.location(root));
  await expect(open("abfss://lake@other.dfs.core.windows.net/t")).rejects.toThrow(
    `for the account ${ACCOUNT}, not other`,
  );
  stubEnv({ AZURE_STORAGE_CONNECTION_STRING: "DefaultEndpointsProtocol=http" });
  await expect(open()).rejects.toMatchObject(failure(2, "quote it"));
});

test("a shared access signature is enough, and stays out of messages", async () => {
  const sign = async (permissions) => {
    const expiresOn = new Date(Date.now() + 3_600_000);
    const url = await azurite.client.generateSasUrl({
      permissions: ContainerSASPermissions.parse(permissions),
      expiresOn,
    });
    stubEnv({ AZURE_STORAGE_ACCOUNT_KEY: undefined, AZURE_STORAGE_SAS_TOKEN: new URL(url).search });
  };
  await sign("racwdl");
  await expectWritable(azurite.location());
  await sign("rl");
  const error = await expectWritable(azurite.location()).catch((thrown) => thrown);
  expect(error).toMatchObject(failure(2, "racwdl"));
  expect(JSON.stringify(error)).not.toContain("sig=");
});

test("with no key, the built command signs in as the SDK does", async () => {
  const secure = await startAzurite({ tls: true });
  onTestFinished(secure.stop);
  const now = Math.floor(Date.now() / 1000);
  const claims = {
    iss: "https://sts.windows.net/t/",
    aud: "https://storage.azure.com",
    iat: now,
    nbf: now - 9,
    exp: now + 3600,
  };
  const token = [{ alg: "none" }, claims]
    .map((part) => `${Buffer.from(JSON.stringify(part)).toString("base64url")}.`)
    .join("");
  const bin = tempFolder();
  const azureCli = (script) => writeFileSync(join(bin, "az"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const env = {
    ...secure.env,
    AZURE_STORAGE_ACCOUNT_KEY: "",
    NODE_EXTRA_CA_CERTS: secure.certificate,
    PATH: `${bin}:${process.env.PATH}`,
  };
  const p = await createPipeline();
  await p.sql("create table t (id int primary key); insert into t values (1)");
  p.mirror("t", {}, { lake: secure.location(ABFSS) });

  azureCli(`echo "Please run 'az login' to setup account." >&2; exit 1`);
  const refused = await runCommand("pg2delta", ["sync"], { cwd: p.folder, env });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("Sign in with") });
  azureCli(`echo >>"$0.calls"; echo '${JSON.stringify({ accessToken: token, expires_on: claims.exp })}'`);
  const synced = await runCommand("pg2delta", ["sync"], { cwd: p.folder, env });
  expect(synced, synced.stderr).toMatchObject({ code: 0, stdout: expect.stringMatching(/t +initial +1/) });
  expect(readFileSync(join(bin, "az.calls"), "utf8")).toBe("\n");
});

test.each(["az://lake", ABFSS])(
  "a lake at %s is synced, maintained and verified, and delta-rs reads it",
  async (root) => {
    const p = await createPipeline();
    const lake = azurite.location(root);
    await p.sql(`
    create table t as select g as id, (array['a b', 'é/%', null])[1 + g % 3] as part, md5(g::text) as v from generate_series(1, 3000) as g;
    alter table t add primary key (id)`);
    p.mirror("t", { partition_by: "part" }, { lake });
    expect((await p.run("sync")).code).toBe(0);
    for (let id = 1; id <= 11; id++) {
      await p.sql(
        `update t set v = 'new' where id = ${id}; delete from t where id = ${100 + id}; insert into t values (${-id}, 'a b')`,
      );
      expect((await p.sync()).t.strategy).toBe("incremental");
    }
    const table = await DeltaTable.open(`${lake}/t`);
    expect(table.snapshot.checkpoint.version).toBe(10);
    expect((await table.vacuum({ retainMs: 0 })).files.length).toBeGreaterThan(10);
    for (const command of ["verify", "status", "plan"])
      expect(await p.run(command), command).toMatchObject({ code: 0 });
    const rows = await python(
      `result = [list(row.values()) for row in query(DeltaTable(args["table"], storage_options=args["options"]), "select id, part, v from t")]`,
      { table: `${lake}/t`, options: azurite.env },
    );
    expect(asLines(rows)).toEqual(await sourceLines(p, "table t"));
  },
);
