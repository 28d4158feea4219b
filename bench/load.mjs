// Times `pg2delta load` against psql's \copy, as whole processes, on a synthetic month shaped like ONS's wind files.
import { createWriteStream, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { median, timed, timedCommand } from "./measure.mjs";

const DATABASE = "pg2delta_bench_load";
const MONTH_ROWS = 230_000;
const HALF_HOURS = 31 * 48;
const REVISED_ROWS = 100;

const COLUMNS = `id_subsistema nom_subsistema id_estado nom_estado nom_usina id_ons ceg din_instante val_geracao
  val_geracaolimitada val_disponibilidade val_geracaoreferencia val_geracaoreferenciafinal cod_razaorestricao
  cod_origemrestricao dsc_restricao`.split(/\s+/);

/** The first `revised` rows get another generation. */
function* monthText(rows, revised) {
  const instants = Array.from({ length: HALF_HOURS }, (_, step) =>
    new Date(Date.UTC(2025, 0, 1, 0, 30 * step)).toISOString().slice(0, 19).replace("T", " "),
  );
  let seed = 1;
  const megawatts = () => {
    seed = (seed * 48271) % 2147483647;
    return (seed % 450_000) / 1000;
  };
  yield `${COLUMNS.join(";")}\n`;
  for (let first = 0; first < rows; first += HALF_HOURS) {
    const plant = String(first / HALF_HOURS).padStart(4, "0");
    const lines = instants.slice(0, rows - first).map((instant, step) => {
      const limited = step % 5 === 0;
      const reason =
        step % 100 === 0 ? '"Controle de inequação: LT 230 kV;\nprevenindo a perda"' : "Controle de frequência.";
      const generated = megawatts();
      const values = [first + step < revised ? 999.5 : generated, limited ? megawatts() : "", megawatts(), megawatts()];
      const restriction = limited ? `${megawatts()};ENE;SIS;${reason}` : ";;;";
      return `NE;NORDESTE;BA;BAHIA;CONJ. EÓLICO ${plant};CJU_${plant};-;${instant};${values.join(";")};${restriction}\n`;
    });
    yield lines.join("");
  }
}

function psql(url, sql, cwd) {
  return timed("psql", ["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", sql], { cwd });
}

async function measure(url, folder, rows, repeats) {
  const file = join(folder, "2025_01.csv");
  const source = { url: "{yyyy}_{mm}.csv", since: "2025-01", until: "2025-01", table: "loaded" };
  const config = { source: { url }, files: { wind: { ...source, key: ["id_ons", "din_instante"] } } };
  writeFileSync(join(folder, "pg2delta.yaml"), JSON.stringify(config));
  await pipeline(monthText(rows, 0), createWriteStream(file));

  let peakBytes = 0;
  const load = async (expected) => {
    const measured = await timedCommand("pg2delta", ["load", "--all"], { cwd: folder });
    const [report] = measured.report.sources[0].files;
    peakBytes = Math.max(peakBytes, measured.peakBytes);
    if (Object.entries(expected).some(([name, value]) => report[name] !== value)) {
      throw new Error(`expected ${JSON.stringify(expected)}, but load reported ${JSON.stringify(report)}`);
    }
    return measured.seconds;
  };
  const copy = () =>
    psql(
      url,
      `\\copy copied (${COLUMNS}) from '2025_01.csv' (format csv, header, delimiter ';', encoding 'UTF8')`,
      folder,
    );

  const loads = [];
  const copies = [];
  for (let repeat = 0; repeat < repeats; repeat++) {
    await psql(url, "drop table if exists loaded, copied; checkpoint");
    loads.push(await load({ inserted: rows }));
    // The same types and indexes.
    await psql(
      url,
      "create table copied (like loaded including all); alter table copied alter _month set default '2025-01-01'; checkpoint",
    );
    copies.push((await copy()).seconds);
  }
  const differing =
    "select count(*) from ((table loaded except all table copied) union all (table copied except all table loaded)) d";
  if ((await psql(url, differing)).stdout.trim() !== "0") throw new Error("load and \\copy gave different rows");

  const unchangedSeconds = await load({ downloaded_bytes: 0 });
  await pipeline(monthText(rows, REVISED_ROWS), createWriteStream(file));
  const revisionSeconds = await load({ inserted: 0, updated: REVISED_ROWS, deleted: 0 });
  const [loadSeconds, copySeconds] = [median(loads), median(copies)];
  return {
    rows,
    fileBytes: statSync(file).size,
    loadSeconds,
    copySeconds,
    ratio: loadSeconds / copySeconds,
    unchangedSeconds,
    revisedRows: REVISED_ROWS,
    revisionSeconds,
    peakBytes,
  };
}

/**
 * `server` is a throw-away cluster's URL with no database name. Needs psql and a built `dist/`.
 * Returns `month` (medians of five) and, with `large`, `tenfold` (one run). `peakBytes` is the most that any
 * of the size's `load` processes held.
 */
export async function benchLoad({ server, folder, large }) {
  const own = resolve(folder, "load");
  const url = `${server}/${DATABASE}`;
  mkdirSync(own, { recursive: true });
  await psql(`${server}/postgres`, `create database ${DATABASE}`);
  try {
    const month = await measure(url, own, MONTH_ROWS, 5);
    return large ? { month, tenfold: await measure(url, own, 10 * MONTH_ROWS, 1) } : { month };
  } finally {
    await psql(`${server}/postgres`, `drop database ${DATABASE} with (force)`);
    rmSync(own, { recursive: true, force: true });
  }
}
