import { existsSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { diskFailure } from "../../src/storage/local.js";
import { openStorage } from "../../src/storage/open.js";
import { tempFolder } from "../support/fixtures.js";
import { listed, storageContract } from "./contract.js";

const open = () => openStorage(join(tempFolder(), "lake"));
const x = Buffer.from("x");

storageContract(open);

test("reading creates nothing", async () => {
  const storage = await open();
  await Promise.all([storage.read("a/b"), storage.stat("a/b"), listed(storage, "a"), storage.folders()]);
  expect(existsSync(storage.location)).toBe(false);
});

test("a listing follows no link, and looks only at the files it gives", async () => {
  const [storage, outside] = [await open(), tempFolder()];
  writeFileSync(join(outside, "file"), x);
  for (const name of ["a", "b", "c"]) await storage.put(name, x);
  symlinkSync(outside, join(storage.location, "folder link"));
  symlinkSync(join(outside, "file"), join(storage.location, "file link"));
  const stat = vi.spyOn(storage, "stat");
  expect(await listed(storage, "", { recursive: true, after: "b" })).toEqual(["c"]);
  expect(stat).toHaveBeenCalledTimes(1);
});

test("open writers hold no descriptors", async () => {
  const storage = await open();
  const before = readdirSync("/dev/fd").length;
  for (let n = 0; n < 100; n++) await storage.create(`file ${n}`).write([x]);
  expect(readdirSync("/dev/fd").length).toBeLessThan(before + 10);
});

test("a writer fails if its file is deleted under it, and never takes over another's", async () => {
  const storage = await open();
  const [first, second] = [storage.create("f"), storage.create("f")];
  await first.write([Buffer.alloc(2 ** 20)]);
  await expect(second.write([x]).then(() => second.close())).rejects.toMatchObject({ code: "STORAGE_ERROR" });
  await second.abort();
  rmSync(join(storage.location, "f"));
  await expect(first.close()).rejects.toMatchObject({ code: "STORAGE_ERROR" });
});

test("a failure names the path and a remedy", async () => {
  const storage = await open();
  await storage.put("file", x);
  for (const path of ["file/a", "file/a/b"]) {
    await expect(storage.putIfAbsent(path, x)).rejects.toMatchObject({
      code: "STORAGE_ERROR",
      message: expect.stringContaining(join(storage.location, path)),
      remedy: expect.stringContaining("A file stands where a folder is needed"),
    });
  }
  const remedy = (code, syscall) => diskFailure("write", "f", Object.assign(new Error(), { code, syscall })).remedy;
  expect(remedy("ENOSPC", "write")).toContain("Free some space");
  expect(remedy("EACCES", "open")).toContain("right to read and write");
  expect(remedy("EPERM", "link")).toContain("hard links");
});

test("other kinds of location are refused", async () => {
  await expect(openStorage("gs://bucket/lake")).rejects.toMatchObject({ code: "CONFIG_INVALID" });
});
