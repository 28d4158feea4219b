import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { ingest } from "../src/dou/ingest.js";
import { findRevisions, parseMonths } from "../src/dou/listing.js";
import { article, councilProject, zip } from "./support.js";

/** The open-data page, on loopback. Each of `faults` answers one download in place of the file. */
async function startSite() {
  const site = { months: {}, files: new Map(), faults: [], downloads: [], down: false };
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, site.page);
    if (!request.headers.accept || site.down) return response.writeHead(site.down ? 504 : 403).end();
    if (pathname === "/dados") {
      const links = site.months[`${searchParams.get("mes")} ${searchParams.get("ano")}`] ?? [];
      return response.end(`<ul>${links.map((link) => `<li> <a href="${link.replaceAll("&", "&amp;")}">zip</a>`)}</ul>`);
    }
    site.downloads.push(pathname.split("/")[4]);
    (site.faults.shift() ?? ((bytes) => response.end(bytes)))(site.files.get(request.url), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  const origin = `http://127.0.0.1:${server.address().port}`;
  const link = async (name, time, entries) => {
    const path = `/documents/49035712/1/${name}/uuid?version=1.0&t=${time}&download=true`;
    site.files.set(path, await zip(entries));
    return path;
  };
  return Object.assign(site, { origin, page: `${origin}/dados`, link });
}

async function setUp() {
  const [site, project] = [await startSite(), await councilProject()];
  const run = (months, { timeout = 30_000, ...runtime } = {}) =>
    ingest(project.connection, project.bronze, parseMonths(months), {
      page: site.page,
      timeout,
      pauses: [0, 0, 0, 0],
      ...runtime,
    });
  return { ...project, site, run };
}

const statuses = ({ months }) => months.map(({ status }) => status);

test("split and in-progress months arrive, each revision once, and bronze keeps them all", async () => {
  const { site, run, bronze, sql } = await setUp();
  site.months["Fevereiro 2024"] = [
    await site.link("S02022024.zip", 1, []),
    site.origin + (await site.link("S01022024_Parte_02.zip", 2, [article(2)])),
    await site.link("S01022024_Parte_01.zip", 1, [article(1)]),
  ];
  site.months["Março 2024"] = [await site.link("S01032024_Atualizado122210.zip", 9, [article(3)])];
  site.months["Abril 2024"] = site.months["Março 2024"];
  const progress = [];
  const first = await run("2024-02..2024-04", { onProgress: (step) => progress.push(step) });
  expect(statuses(first)).toEqual(["downloaded", "downloaded", "unpublished"]);
  expect(site.downloads).toEqual([
    "S01022024_Parte_01.zip",
    "S01022024_Parte_02.zip",
    "S01032024_Atualizado122210.zip",
  ]);
  expect(progress.some(({ done, total }) => done > 0 && done === total)).toBe(true);

  site.months["Março 2024"] = [await site.link("S01032024_Atualizado122210.zip", 10, [article(3, { text: "novo" })])];
  await sql("delete from ato where id_dou = '1'");
  expect(statuses(await run("2024-02..2024-03"))).toEqual(["unchanged", "downloaded"]);
  expect(site.downloads).toHaveLength(4);
  expect(bronze.files().map((path) => readFileSync(path))).toEqual(
    [2, 1, 3, 4].map((n) => [...site.files.values()][n]),
  );
  const acts = await sql("select id_dou || '.' || versao as act from ato order by 1");
  expect(acts.map(({ act }) => act)).toEqual(["1.1", "2.1", "3.1", "3.2"]);
});

const FAULTS = [
  (_, response) => response.writeHead(504).end(),
  (bytes, response) => {
    response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, 50), () => response.destroy());
  },
  (bytes, response) => response.end(bytes.subarray(0, 50)),
  (_, response) => response.end("<html>Em manutenção</html>"),
];

test("a failed, cut or false download is tried again, and never counts as a file", async () => {
  const { site, run, bronze } = await setUp();
  site.months["Maio 2024"] = [await site.link("S01052024.zip", 1, [article(1)])];
  site.faults = [FAULTS[0], ...FAULTS];
  const failed = await run("2024-05");
  expect(statuses(failed)).toEqual(["failed"]);
  expect(failed.failures[0].error).toMatchObject({ exitCode: 1, message: expect.stringContaining("an HTML page") });

  site.faults = Array(5).fill((bytes, response) => response.write(bytes.subarray(0, 50)));
  expect((await run("2024-05", { timeout: 100 })).failures[0].error.message).toContain("no answer for 100 ms");

  const stop = new AbortController();
  site.faults = [(bytes, response) => response.write(bytes.subarray(0, 50))];
  await expect(run("2024-05", { signal: stop.signal, onProgress: () => stop.abort() })).rejects.toThrow("interrupted");
  expect([...bronze.files(), ...readdirSync(bronze.path(".tmp"))]).toEqual([]);

  site.faults = [...FAULTS];
  expect((await run("2024-05")).files[0].acts.new).toBe(1);
});

test("a missing file is not tried again, and a site that is down ends a long range early", async () => {
  const { site, run } = await setUp();
  site.months["Maio 2024"] = [await site.link("S01052024.zip", 1, [])];
  site.faults = [(_, response) => response.writeHead(404).end()];
  expect((await run("2024-05")).failures[0].error.message).toContain("the server answered 404");
  site.down = true;
  expect(statuses(await run("2024-01..2024-04"))).toEqual(["failed", "failed", "failed", "not_tried"]);
});

test("a mirror's links to the original site stay on the mirror", () => {
  const html = '<a href="https://www.in.gov.br/documents/1/2/S01122025_Parte1.zip/u?version=1.0&amp;t=7">';
  const [{ url, file }] = findRevisions(html, new URL("http://mirror.invalid/dados"), "2025-12");
  expect(url.href).toBe("http://mirror.invalid/documents/1/2/S01122025_Parte1.zip/u?version=1.0&t=7");
  expect(file).toMatch(/^mensal\/2025-12\/7-\w{8}\/S01122025_Parte1.zip$/);
});

test("months are read as one or as a range", () => {
  expect(parseMonths("2025-12..02/2026")).toEqual(["2025-12", "2026-01", "2026-02"]);
  for (const text of ["2026-13", "2001-12", "2026-03..2026-01", "agosto", "2026-01..", ""]) {
    expect(() => parseMonths(text)).toThrow("is not a month");
  }
});
