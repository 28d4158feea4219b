// One series' run: which months to ask about, and what to do with each answer.
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { periodOf } from "../config/files.js";
import { asPg2DeltaError, hasCode, Pg2DeltaError } from "../errors.js";
import { badInput } from "../io/bad-input.js";
import type { Month } from "../io/months.js";
import { cannotKeepCopy, PublishedFile, sameVersion } from "./fetch/published-file.js";
import { dueMonths, firstMonthOf, type MonthRange, UNDATED } from "./fetch/schedule.js";
import { MissingMember } from "./formats/sheet.js";
import { Undecided } from "./infer/conventions.js";
import { MonthFile } from "./infer/month-file.js";
import { findColumn } from "./infer/names.js";
import { Precedents } from "./infer/precedents.js";
import { describeTable, monthsPresent } from "./table/catalog.js";
import { type LoadedFile, settingsDigest } from "./table/control.js";
import { type Counts, isChange, KeysHeldElsewhere } from "./table/merge.js";
import { type Destination, replaceMonths } from "./table/replace.js";

export interface FileReport extends Counts {
  /** The first month that the file covers; `1970-01` for a single file. */
  month: Month;
  file: string;
  /** `loaded` is a month's first load; `revised` a later one that changed rows. */
  outcome: "loaded" | "revised" | "unchanged" | "unpublished" | "failed";
  /** The rows that the table now holds from this file. */
  rows: number;
  downloaded_bytes: number;
  /** What was done to the table's shape. */
  alterations: string[];
  error?: Pg2DeltaError;
}

export interface SeriesOptions extends MonthRange {
  /** Read files again even if they seem unchanged, and accept one that is empty or has no known column. */
  force?: boolean;
}

/** So many months in a row that cannot be fetched mean that the server is down. */
const MOST_FETCH_FAILURES = 3;

export class SeriesRun {
  readonly #destination: Destination;
  readonly #options: SeriesOptions;
  readonly #folders: { config: string; temporary: string };
  readonly #reports = new Map<Month, FileReport>();
  readonly #precedents = new Precedents((month, asking) => this.#readAgain(month, asking));
  /** Why files counted as unpublished, where that was more than their absence. */
  #refusal: string | undefined;
  /** The control rows whose month the table still holds. */
  #loaded = new Map<Month, LoadedFile>();
  /** Those of them that were read under the current settings. */
  #upToDate = new Map<Month, LoadedFile>();

  constructor(destination: Destination, options: SeriesOptions, folders: { config: string; temporary: string }) {
    this.#destination = destination;
    this.#options = options;
    // Emptied after each month, of downloads and of what they unpacked to.
    this.#folders = { ...folders, temporary: join(folders.temporary, "files") };
  }

  /** A month that fails is reported and the others go on, since each stands alone. */
  async run(): Promise<FileReport[]> {
    const { connection, series } = this.#destination;
    await this.#readControl();
    this.#refuseOtherPeriod();
    const checked = new Map([...this.#upToDate].map(([month, { checkedAt }]) => [month, checkedAt]));
    let fetchFailures = 0;
    for (const month of dueMonths(series, this.#options, checked, new Date())) {
      // Already replaced along with an earlier month.
      if (this.#reports.get(month)?.outcome === "revised") continue;
      const report = this.#reportOf(month);
      try {
        await this.#loadMonth(month);
      } catch (thrown) {
        if (connection.failure) throw connection.failure;
        Object.assign(report, { outcome: "failed", error: asPg2DeltaError(thrown) });
      }
      if (hasCode(report.error, "BUSY", "PERMISSION_DENIED", "CONFIG_INVALID", "STORAGE_ERROR")) break;
      fetchFailures = hasCode(report.error, "DOWNLOAD_FAILED") ? fetchFailures + 1 : 0;
      if (fetchFailures === MOST_FETCH_FAILURES) break;
    }
    const reports = [...this.#reports.values()].sort((a, b) => a.month.localeCompare(b.month));
    await this.#recordOutcome(reports);
    return reports;
  }

  /** A run counts toward freshness unless something failed, or it found no file where some were to be expected. */
  async #recordOutcome(reports: FileReport[]): Promise<void> {
    const { series, control, runtime } = this.#destination;
    const foundNone = reports.every(({ outcome }) => outcome === "unpublished");
    const expected = this.#loaded.size === 0 || this.#refusal || reports.some(({ rows }) => rows > 0);
    if (foundNone && expected) {
      const tried = reports.length > 0 ? `found no file, not even ${reports[0].file}` : "has no month to load yet";
      const advice = this.#refusal ?? "Check its url and since.";
      runtime.logger?.warn(`${series.name} ${tried}, so this run does not count as a success. ${advice}`);
    } else if (!this.#options.to && !reports.some(({ error }) => error)) {
      await control.recordSuccess();
    }
  }

  /** Rows that no file of the series would replace must not stay beside a second copy of themselves. */
  #refuseOtherPeriod(): void {
    const { series, table } = this.#destination;
    const period = periodOf(series);
    const stranded = [...this.#loaded.values()].find(({ month, rows, file }) => {
      const wasSingle = month === UNDATED && (series.since ?? "") > UNDATED && file !== this.#published(month).label;
      return rows > 0 && (firstMonthOf(period, month) !== month || (period !== "single" && wasSingle));
    });
    if (!stranded) return;
    const message = `${table.sql} holds the rows of ${stranded.file}, whose period is not that of the series' files now`;
    throw new Pg2DeltaError("CONFIG_INVALID", message, {
      remedy: `Load these files into another table, or empty this one first: truncate ${table.sql}`,
    });
  }

  async #readControl(): Promise<void> {
    const { connection, series, table, control } = this.#destination;
    const files = await control.files();
    const months = files.map(({ month }) => month);
    const present = await monthsPresent(connection, await describeTable(connection, table), months);
    const foreign = files.find(
      (file) =>
        present.has(file.month) && file.source !== series.name && file.file !== this.#published(file.month).label,
    );
    if (foreign && !this.#options.force) {
      throw new Pg2DeltaError("NOT_OURS", `${table.sql} holds the rows of another series, ${foreign.source}`, {
        remedy: "Give each series a table of its own. If this one succeeds that one, pass --all --force once.",
      });
    }
    const settings = settingsDigest(series);
    const held = files.filter(({ month, rows }) => rows === 0 || present.has(month));
    this.#loaded = new Map(held.map((file) => [file.month, file]));
    this.#upToDate = new Map([...this.#loaded].filter(([, file]) => file.settings === settings));
  }

  #published(month: Month): PublishedFile {
    const { series, runtime } = this.#destination;
    return new PublishedFile(series, month, this.#folders.config, runtime);
  }

  #reportOf(month: Month): FileReport {
    const report: FileReport = this.#reports.get(month) ?? {
      month,
      file: this.#published(month).label,
      outcome: "unchanged",
      rows: this.#loaded.get(month)?.rows ?? 0,
      inserted: 0,
      updated: 0,
      deleted: 0,
      downloaded_bytes: 0,
      alterations: [],
    };
    this.#reports.set(month, report);
    return report;
  }

  async #loadMonth(month: Month): Promise<void> {
    const asked = [month];
    await mkdir(this.#folders.temporary).catch(cannotKeepCopy);
    try {
      const first = await this.#fetch(month, this.#options.force);
      for (const files = first ? [first] : []; files.length > 0; ) {
        try {
          return await this.#replace(files);
        } catch (error) {
          const { cause } = error as Error;
          if (cause instanceof Undecided) {
            const { columns } = await describeTable(this.#destination.connection, this.#destination.table);
            await this.#precedents.settle(cause, [...this.#loaded.keys()], columns);
            continue;
          }
          if (!(error instanceof KeysHeldElsewhere)) throw error;
          // The rows have moved only if their old months' files gave them up; then all change in one transaction.
          const holders = error.months.filter((holder) => !asked.includes(holder));
          const before = files.length;
          for (const holder of holders) {
            asked.push(holder);
            const file = await this.#fetch(holder);
            if (file) files.push(file);
          }
          if (files.length === before) throw error;
        }
      }
    } finally {
      await rm(this.#folders.temporary, { recursive: true, force: true });
    }
  }

  /** The month's file, if it has to be loaded. */
  async #fetch(month: Month, force = false): Promise<MonthFile | undefined> {
    const { series, control, runtime } = this.#destination;
    const published = this.#published(month);
    const { label } = published;
    const report = this.#reportOf(month);
    const known = force ? undefined : this.#upToDate.get(month);
    try {
      const offered = await published.head();
      if (offered && known?.file === label && sameVersion(known, offered)) {
        return void (await control.recordCheck(month, label, known));
      }
      const download = offered && (await published.download(join(this.#folders.temporary, month), offered));
      if (!download) {
        if (published.denied) this.#refusal = "The server answered 403: check the login or token in its url.";
        return this.#notPublished(report);
      }
      report.downloaded_bytes += download.bytes;
      if (download.sha256 === known?.sha256) return void (await control.recordCheck(month, label, download));
      const file = await MonthFile.open({ month, label, download }, series, runtime);
      if (!force) this.#refuseIfSuspect(file);
      return file;
    } catch (error) {
      if (!(error instanceof MissingMember)) throw asPg2DeltaError(error).within(label);
      this.#refusal ??= `Check its member: ${error.message}.`;
      return this.#notPublished(report);
    }
  }

  #notPublished(report: FileReport): undefined {
    report.outcome = "unpublished";
    if (report.rows > 0) this.#destination.runtime.logger?.warn(`${report.file} is no longer published; its rows stay`);
  }

  /** A loaded month's file, for what its values show. The download counts toward the month that asks. */
  async #readAgain(month: Month, asking: Month): Promise<MonthFile | undefined> {
    const { series, runtime } = this.#destination;
    const published = this.#published(month);
    const { label } = published;
    const path = join(this.#folders.temporary, `${month}.earlier`);
    try {
      const offered = await published.head();
      const download = offered && (await published.download(path, offered));
      if (!download) return undefined;
      this.#reportOf(asking).downloaded_bytes += download.bytes;
      const file = await MonthFile.open({ month, label, download }, series, { ...runtime, logger: undefined });
      await file.readToEnd();
      return file;
    } catch (error) {
      throw asPg2DeltaError(error).within(label);
    }
  }

  /** A blank answer, or an error message served as the file, must not replace a month. */
  #refuseIfSuspect({ month, rows, fields }: MonthFile): void {
    const { series } = this.#destination;
    const range = periodOf(series) === "single" ? "" : ` --from ${month} --to ${month}`;
    const name = /^\w[\w.-]*$/.test(series.name) ? series.name : `-- '${series.name.replaceAll("'", "'\\''")}'`;
    const run = `run: pg2delta load${range} --force ${name}`;
    if (rows === 0) throw badInput("the file has no rows", `If it really is empty, ${run}`);
    const known = [...new Set([...this.#upToDate.values()].flatMap(({ columns }) => columns))].map((name) => ({
      name,
    }));
    if (known.length === 0 || fields.some(({ name }) => findColumn(known, name))) return;
    throw badInput(
      `the file has none of the columns loaded so far; its first is ${fields[0].name}`,
      `If the headers changed, map them with rename. To load it as it is, ${run}`,
    );
  }

  async #replace(files: MonthFile[]): Promise<void> {
    const { counts, alterations } = await replaceMonths(this.#destination, files);
    for (const file of files) {
      const { month, rows } = file;
      this.#precedents.remember(file);
      const changes = counts.get(month) as Counts;
      const changed = files.length > 1 || isChange(changes);
      const outcome = !this.#loaded.has(month) ? "loaded" : changed ? "revised" : "unchanged";
      Object.assign(this.#reportOf(month), changes, { outcome, rows, error: undefined });
    }
    this.#reportOf(files[0].month).alterations = alterations;
    await this.#readControl();
  }
}
