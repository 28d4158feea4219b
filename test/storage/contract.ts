import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { collect } from "../support/delta.js";

const text = (words) => Buffer.from(words);

export async function listed(storage, folder, options?) {
  return (await collect(storage.list(folder, options))).map((entry) => entry.path);
}

/** What every back end promises. `open` gives an empty storage. */
export function storageContract(open) {
  test("what is absent is undefined, lists as nothing and deletes without complaint", async () => {
    const storage = await open();
    await storage.put("folder/file", text("x"));
    for (const path of ["nothing", "no/such/file", "folder/file/below"]) {
      expect(await storage.read(path)).toBeUndefined();
      expect(await storage.read(path, { start: 0, end: 1 })).toBeUndefined();
      expect(await storage.stat(path)).toBeUndefined();
      expect(await listed(storage, path)).toEqual([]);
      await storage.delete(path);
    }
    expect(await storage.stat("folder")).toBeUndefined();
  });

  test("a file is replaced, read whole or in part, and deleted", async () => {
    const storage = await open();
    await storage.put("a/b", text("a first, longer text"));
    await storage.put("a/b", text("0123456789"));
    const part = async (start, end) => String(await storage.read("a/b", { start, end }));
    expect(String(await storage.read("a/b"))).toBe("0123456789");
    expect([await part(2, 5), await part(8, 20), await part(3, 3), await part(10, 12)]).toEqual(["234", "89", "", ""]);
    const entry = await storage.stat("a/b");
    expect(entry).toMatchObject({ path: "a/b", size: 10 });
    expect(Math.abs(entry.modified - Date.now())).toBeLessThan(600_000);
    await storage.delete("a/b");
    expect(await storage.read("a/b")).toBeUndefined();
  });

  test("of many that create one file at once, one wins, and nothing else is left", async () => {
    const storage = await open();
    const won = await Promise.all([...Array(8).keys()].map((n) => storage.putIfAbsent("log/0", text(`writer ${n}`))));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect(String(await storage.read("log/0"))).toBe(`writer ${won.indexOf(true)}`);
    expect(await listed(storage, "", { recursive: true })).toEqual(["log/0"]);
  });

  test("listings are sorted by path, and can start late or go deep", async () => {
    const storage = await open();
    for (const path of ["t/b", "t/a/z", "t/a.x", "t/c/d/e", "t2/other", "top"]) await storage.put(path, text("x"));
    expect(await listed(storage, "t")).toEqual(["t/a.x", "t/b"]);
    expect(await listed(storage, "t", { after: "t/a.x" })).toEqual(["t/b"]);
    expect(await listed(storage, "t", { recursive: true })).toEqual(["t/a.x", "t/a/z", "t/b", "t/c/d/e"]);
    expect(await listed(storage.at("t"), "", { recursive: true, after: "a/z" })).toEqual(["b", "c/d/e"]);
    expect(await storage.folders()).toEqual(["t", "t2"]);
    expect(storage.at("t/c").location).toBe(`${storage.location}/t/c`);
  });

  test("names are taken literally", async () => {
    const storage = await open();
    const names = ["v=a b/f", "v=a%20b/f", "v=a&b<c/f", "v=a+b/f", "v=é😀/f"];
    for (const name of names) await storage.put(name, text(name));
    expect(await listed(storage, "", { recursive: true })).toEqual(names);
    for (const name of names) expect(String(await storage.read(name))).toBe(name);
  });

  test("no path leaves the root", async () => {
    const outer = await open();
    await outer.put("kept", text("x"));
    const storage = outer.at("inner");
    for (const path of ["../kept", "a/../../kept", "/kept"]) {
      await expect(storage.read(path)).rejects.toThrow("is not inside");
      await expect(storage.put(path, text("y"))).rejects.toThrow("is not inside");
      await expect(storage.delete(path)).rejects.toThrow("is not inside");
      expect(() => storage.create(path)).toThrow("is not inside");
      expect(() => storage.at(path)).toThrow("is not inside");
    }
  });

  test.each([0, 3, 35])("a writer stores %i MB given in pieces", async (megabytes) => {
    const storage = await open();
    const pieces = Array.from({ length: megabytes }, () => randomBytes(2 ** 20));
    const writer = storage.create("p=1/data");
    for (const piece of pieces) await writer.write([piece.subarray(0, 7), new Uint8Array(), piece.subarray(7)]);
    await writer.close();
    expect((await storage.read("p=1/data")).equals(Buffer.concat(pieces))).toBe(true);
  });

  test("an aborted writer leaves nothing, whether closed or not", async () => {
    const storage = await open();
    const writers = ["unused", "open", "closed"].map((name) => storage.create(name));
    for (const writer of writers.slice(1)) await writer.write([text("x")]);
    await writers[2].close();
    for (const writer of writers) await writer.abort();
    expect(await listed(storage, "")).toEqual([]);
  });
}
