import { expect, test } from "vitest";
import { ago, failure, NOW, setUp } from "./support.js";

test("an earlier month settles the decimal mark and the date order, in its own run or a later one", async () => {
  const { files, put, requests, rows, warnings } = await setUp({ since: ago(2), key: "id" });
  files.set(ago(2), 'id,amount,day\n1,"2.500,75",30/06/2001\n');
  files.set(ago(1), "id,amount,day\n2,8,2001-06-01\n");
  await put("id,amount,day\n3,4.250,05/06/2001\n");
  expect(requests.filter((request) => request.startsWith("GET"))).toHaveLength(3);
  expect(await rows("amount::float8, day")).toContainEqual(["4250", "2001-06-05"]);
  expect(warnings).toContainEqual(expect.stringContaining(`4.250 with a decimal comma, as in the file of ${ago(2)}`));

  await put("id,amount,day\n3,4.251,07/06/2001\n");
  expect(await rows("amount::float8, day")).toContainEqual(["4251", "2001-06-07"]);

  await put('id,amount,day\n3,"4,5",17/06/2001\n');
  expect(requests.filter((request) => request.startsWith("GET"))).toEqual([`GET ${NOW}`]);
});

test("a column kept as text, a withdrawn file and a broken one settle nothing", async () => {
  const { files, put } = await setUp({ since: ago(3), columns: { version: "text" } });
  files.set(ago(3), "version;amount\na;1,5\n").set(ago(2), "version;amount\nb;1,5\n");
  files.set(ago(1), "version;amount\n1.2;7\n");
  await put("version;amount\nc;8\n");
  files.set(ago(2), "<html>").delete(ago(3));
  const doubt = failure("INVALID_VALUE", /may have decimals or a thousands separator/);
  await expect(put("version;amount\nc;4.250\n", { from: NOW })).rejects.toMatchObject(doubt);
});

test("a file that looks all decimal points stops after one with decimal commas", async () => {
  const { files, put } = await setUp({ since: ago(1) });
  files.set(ago(1), "id;amount\n1;1,5\n");
  const doubt = failure("INVALID_VALUE", /may have decimals/, /Set decimal/);
  await expect(put(`id;amount\n${"2;4.250\n".repeat(10)}`)).rejects.toMatchObject(doubt);
});

test("an earlier month's date order outranks the file's own month", async () => {
  const { files, rows, run } = await setUp({ since: "2022-04", until: "2022-05" });
  files.set("2022-04", "id;day\n1;30/04/2022\n").set("2022-05", "id;day\n2;05/06/2022\n");
  await run();
  expect(await rows("day")).toEqual([["2022-04-30"], ["2022-06-05"]]);
});
