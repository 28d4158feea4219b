import { existsSync } from "node:fs";
import { type Command, InvalidArgumentError } from "commander";
import { action, DAY, examples, parseDuration, readUtf8 } from "pg2delta/kit";
import type { IngestReport } from "../../dou/ingest.js";
import { renderPersisted, reportProblems } from "../common/persisted.js";
import { withRealActs } from "../common/session.js";

const STATUSES: Record<IngestReport["months"][number]["status"], string> = {
  downloaded: "downloaded",
  unchanged: "unchanged, so not downloaded again",
  unpublished: "not published: the page lists no file of Section 1. A month appears 10 to 15 days after its end.",
  failed: "could not be downloaded in full",
  not_tried: "not tried, as the site keeps failing",
};

export function registerIngest(program: Command): void {
  const command = program
    .command("ingest")
    .description("download Section 1 of the gazette's months into data/bronze, and persist it")
    .argument("<months>", "a month, or a range: 2026-08, 2026-01..2026-08")
    .option("--url <address>", "the open-data page (default: CONSELHOS_DOU_URL, else the Imprensa Nacional's)")
    .option("--timeout <duration>", "how long the site may stay silent (default: 60s)", milliseconds)
    .addHelpText("after", examples("conselhos ingest 2026-08", "conselhos ingest 2026-01..2026-08"));
  action<{ url?: string; timeout?: number }>(command, async (invocation) => {
    const { args, options, runtime, show } = invocation;
    const { Bronze } = await import("../../dou/bronze.js");
    const { ingest } = await import("../../dou/ingest.js");
    const { OPEN_DATA_PAGE, parseMonths } = await import("../../dou/listing.js");
    const months = parseMonths(args[0]);
    const page = options.url ?? (await setting("CONSELHOS_DOU_URL")) ?? OPEN_DATA_PAGE;
    const { timeout } = options;
    return withRealActs(runtime, async (connection) => {
      const report = await ingest(connection, new Bronze(process.cwd()), months, { ...runtime, page, timeout });
      const lines = report.months.map(({ month, status }) => `${month}: ${STATUSES[status]}`);
      show(report, () => [...lines, ...renderPersisted(report)].join("\n"));
      return reportProblems(report, invocation);
    });
  });
}

async function setting(name: string): Promise<string | undefined> {
  const saved = existsSync(".env") ? (await import("dotenv")).parse(readUtf8(".env")) : {};
  return process.env[name] || saved[name] || undefined;
}

function milliseconds(text: string): number {
  const ms = parseDuration(text)?.ms;
  if (!ms || ms > DAY) throw new InvalidArgumentError("Expected a duration such as 30s or 5min, up to a day.");
  return ms;
}
