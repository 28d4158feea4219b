import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { MARKUP, studiedProject } from "../support.js";

const [executablePath, soffice] = ["chromium", "soffice"].map((name) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync),
);

test.skipIf(!executablePath)(
  "the report's page tells silence from gaps, and keeps the gazette's text as text",
  async () => {
    const { run, folder } = await studiedProject();
    const { files, command } = JSON.parse((await run("report", "--as-of", "2024-08-15", "--json")).stdout);
    const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 375, height: 800 } });
    const [requests, messages] = [[], []];
    page.on("request", (request) => requests.push(request.url())).on("console", (line) => messages.push(line.text()));
    const url = pathToFileURL(join(folder, files[1])).href;
    await page.goto(url);

    const status = page.getByRole("region", { name: "Conselhos ativos e em silêncio" });
    expect(await status.locator(".status:visible").allTextContents()).toEqual(["Em silêncio", "Em silêncio", "Ativo"]);
    expect(await status.getByRole("row", { name: "CNS" }).locator("td").allTextContents()).toEqual([
      "Em silêncio",
      "6",
      "0",
      "0",
      "0",
      `05/01/2024${MARKUP}`,
    ]);

    const months = page.locator("details", { hasText: "2024" }).getByRole("row", { name: "CNS" }).locator("td");
    expect((await months.allTextContents()).join()).toBe("1,0,0,0,0,0,0,,,,,–");
    const patterns = await months.evaluateAll((cells) => cells.map((cell) => getComputedStyle(cell).backgroundImage));
    // July was ingested, August was not, and November in part: each looks different.
    expect(new Set([patterns[6], patterns[7], patterns[10]]).size).toBe(3);

    const bar = page
      .getByRole("region", { name: "O que decidem" })
      .getByRole("row", { name: "CMN" })
      .locator(".bar span");
    const parts = await bar.evaluateAll((all) => all.map((part) => [part.title, Math.round(part.offsetWidth / 10)]));
    expect(parts).toEqual([
      ["GEST: 50%", parts[1][1]],
      ["Sem classificação: 50%", parts[0][1]],
    ]);
    expect(await page.getByRole("region", { name: "Fonte" }).textContent()).toContain(command);

    const clipped = (all) => all.filter((each) => each.getBoundingClientRect().right > 375).length;
    expect(await page.locator("section *").evaluateAll(clipped)).toBe(0);
    expect(await page.locator("img, script").count()).toBe(0);
    expect([requests, messages]).toEqual([[url], []]);
    expect(await page.evaluate(() => [document.documentElement.lang, document.documentElement.scrollWidth])).toEqual([
      "pt-BR",
      375,
    ]);
  },
);

test.skipIf(!soffice)(
  "LibreOffice opens both workbooks, and what it saves of a worksheet is recorded",
  async () => {
    const { run, folder, save, sql } = await studiedProject();
    const convert = (file, format) => {
      const profile = `-env:UserInstallation=${pathToFileURL(join(folder, "profile"))}`;
      execFileSync(soffice, [profile, "--headless", "--convert-to", format, "--outdir", "saved", file], {
        cwd: folder,
      });
      return join(folder, "saved", basename(file).replace(/\w+$/, format.split(":")[0]));
    };
    const CSV = "csv:Text - txt - csv (StarCalc):59,34,76";
    const { files } = JSON.parse((await run("report", "--json")).stdout);
    expect(readFileSync(convert(files[0], CSV), "utf8")).toMatch(
      /^CNS;Conselho Nacional de Saúde;1;0;0;1;0;0;0;2;2024-01-05;Sem dados para dizer/m,
    );

    // Flat ODS is plain XML, so the two answers can be typed into what LibreOffice made of the worksheet.
    const { file } = JSON.parse((await run("worksheet", "--all", "--council", "CNS", "--json")).stdout);
    const opened = readFileSync(convert(file, "fods"), "utf8");
    expect(opened).toMatch(/cell-content-is-in-list\(&quot;DEF&quot;;&quot;FISC&quot;/);
    expect(opened).not.toContain("table:formula");
    const typed = opened.replace(
      /(<table:table-cell [^>]*content-validation-name[^>]*)\/>/g,
      '$1 office:value-type="string"><text:p>IP</text:p></table:table-cell>',
    );
    const filled = save("filled.fods", typed);
    const record = async (path) =>
      JSON.parse((await run("worksheet", path, "--reviewer", "Revisão", "--json")).stdout).rows;
    expect(await record(convert(filled, "xlsx"))).toMatchObject({ recorded: 2, rejected: 0 });
    const csv = convert(filled, CSV);
    expect(readFileSync(csv, "utf8")).toContain(MARKUP.replaceAll('"', '""'));
    expect(await record(csv)).toMatchObject({ unchanged: 2, recorded: 0, rejected: 0 });
    expect(await sql("select ato_id from classificacao_vigente where tipologia_sigla = 'IP'")).toHaveLength(2);
  },
  180_000,
);
