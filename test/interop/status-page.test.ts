import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { sync } from "../../src/commands/sync.js";
import { NOISE } from "../health/support.js";
import { loadedTable } from "../support/pipeline.js";

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);

const MARKUP = `"'><img src=x onerror=alert(1)>&amp;`;
const LONG = "long_name_".repeat(12);

test.skipIf(!executablePath)(
  "the status page shows the gauge, each table's state and the runs, clips nothing, and keeps names as text",
  async () => {
    const p = await loadedTable();
    const tables = {
      t: { table: "t", freshness: { every: "1 day" } },
      [MARKUP]: { query: "select id, date '2020-01-01' as day from t", key: "id", follow: { t: "id" } },
      [`n${MARKUP}`]: { query: "select id, v::int as n from t where id > 3", mode: "full" },
      [LONG]: { query: "select id, v from t", key: "id", freshness: { every: "1 day" } },
    };
    tables[MARKUP].freshness = { every: "1 month", column: "day" };
    p.configure(tables, { alerts: { retained_wal: "1MB" } });
    await sync(p.config);
    await sync(p.config);
    await p.sql("insert into t values (4, 'private')");
    await expect(sync(p.config)).rejects.toThrow("private");
    await p.sql(NOISE);
    const { code, stdout } = await p.run("status", "--json", "--html", "status.html");
    const { slot } = JSON.parse(stdout);
    expect(code).toBe(3);

    const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 375, height: 800 } });
    const [requests, messages] = [[], []];
    page.on("request", (request) => requests.push(request.url())).on("console", (line) => messages.push(line.text()));
    const url = pathToFileURL(join(p.folder, "status.html")).href;
    await page.goto(url);

    expect(await page.title()).toBe(`${p.slot}: 3 alerts`);
    expect(await page.getByRole("meter").getAttribute("aria-valuenow")).toBe(String(slot.retained_bytes));
    const [gauge, tick] = await Promise.all([".gauge", ".gauge i"].map((part) => page.locator(part).boundingBox()));
    expect((tick.x - gauge.x) / gauge.width).toBeCloseTo(slot.limit_bytes / slot.retained_bytes, 2);

    const rows = page.getByRole("region", { name: "Tables" }).locator("tbody tr");
    expect(await rows.locator("td:nth-child(1)").allTextContents()).toEqual(["t", MARKUP, `n${MARKUP}`, LONG]);
    expect(await rows.locator("td:nth-child(2)").allTextContents()).toEqual(["fresh", "stale", "-", "fresh"]);
    expect(await rows.locator("td:nth-child(3)").allTextContents()).toEqual(["ok", "ok", "failing", "ok"]);
    expect(await page.getByRole("region", { name: "Tables" }).locator(".alert").textContent()).toContain(
      "SQLSTATE 22P02",
    );
    const bars = page.getByRole("region", { name: "Recent runs" }).getByRole("img");
    const drawn = await bars.evaluateAll((all) =>
      all.filter((bar) => bar.offsetHeight > 0).map((bar) => bar.className),
    );
    expect(drawn).toEqual(["changed", "changed", "idle", "failed"]);
    expect(await bars.last().getAttribute("title")).toContain(MARKUP);
    expect(await page.getByRole("region", { name: "Alerts" }).textContent()).toContain(`table n${MARKUP}`);
    expect(await page.content()).not.toContain("private");

    expect(await page.locator("img, script").count()).toBe(0);
    expect([requests, messages]).toEqual([[url], []]);
    for (const width of [320, 768, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      const clipped = await page
        .locator("html, section, table, td, p")
        .evaluateAll((all) =>
          all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.outerHTML.slice(0, 80)),
        );
      expect(clipped).toEqual([]);
    }
  },
);
