import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { openStorage } from "../../src/storage/open.js";
import { listed, storageContract } from "../storage/contract.js";
import { createTable } from "../support/delta.js";
import { runCommand } from "../support/fixtures.js";
import { startMinio } from "../support/minio.js";

let minio: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  minio = await startMinio();
});
afterAll(() => minio?.stop());

const open = (location = minio.location()) => openStorage(location, { endpoint: minio.endpoint });

storageContract(open);

test("a listing goes past one page, and skips the markers of folders", async () => {
  const storage = await open();
  const names = Array.from({ length: 1010 }, (_, n) => `f/${String(n).padStart(4, "0")}`);
  for (let at = 0; at < names.length; at += 50) {
    await Promise.all(names.slice(at, at + 50).map((name) => storage.put(name, Buffer.from("x"))));
  }
  await minio.client.putObject({
    Bucket: minio.bucket,
    Key: `${storage.location.split("/").at(-1)}/g/`,
    Body: Buffer.alloc(0),
  });
  expect(await listed(storage, "", { recursive: true })).toEqual(names);
});

test("a missing bucket and wrong credentials are errors with a remedy, not an empty table", async () => {
  const failure = (exitCode, remedy) => ({ exitCode, remedy: expect.stringContaining(remedy) });
  await expect((await open("s3://absent/t")).read("f")).rejects.toMatchObject(failure(2, "Create the bucket"));
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "not the secret");
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect((await open()).read("f")).rejects.toMatchObject(failure(2, "AWS_SECRET_ACCESS_KEY"));
  await expect((await open()).stat("f")).rejects.toMatchObject(failure(1, "Check the credentials"));
});

test("the built command finds and shows a table in a bucket", async () => {
  const lake = await open();
  await (await createTable({ storage: lake.at("t") })).append([{ id: 1, v: "a" }]);
  const env = { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: undefined, AWS_REGION: undefined };
  const shown = await runCommand("pg2delta", ["show", "--lake", lake.location, "--format", "csv"], { env });
  expect(shown).toMatchObject({ code: 0, stdout: "id,v\n1,a\n", stderr: "" });
});
