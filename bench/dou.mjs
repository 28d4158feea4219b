// Persists a synthetic month of the gazette, and compares the whole process with merely unzipping the same file.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createWriteStream, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import yazl from "yazl";
import { timed, timedCommand, typical } from "./measure.mjs";

const MB = 2 ** 20;
const ARTICLES = 8600;
const XML_BYTES = 110 * MB;
const LARGE_ZIP_BYTES = 650 * MB;
const IMAGE_BYTES = 200 * 1024;
const COUNCIL_EVERY = 90;
const RUNS = 3;

const COUNCILS = [
  "Ministério da Fazenda/Conselho Monetário Nacional",
  "Ministério da Educação/Conselho Nacional de Educação/Secretaria Executiva",
  "Ministério da Saúde/CONSELHO NACIONAL DE SAÚDE",
];

/**
 * `server` is a throw-away cluster's URL with no database name; `folder` is scratch space.
 * Returns `{ month, with_images? }`. Times are the medians of three runs, in seconds; sizes are in bytes.
 */
export async function benchDou({ server, folder, large = false }) {
  const month = await measure(server, join(folder, "dou-month"), 0);
  if (!large) return { month };
  const images = Math.ceil((LARGE_ZIP_BYTES - month.zip_bytes) / IMAGE_BYTES);
  return { month, with_images: await measure(server, join(folder, "dou-images"), images) };
}

async function measure(server, project, images) {
  const bronze = join(project, "data", "bronze");
  const zip = join(bronze, "S01082026.zip");
  const unpacked = join(project, "unpacked");
  mkdirSync(bronze, { recursive: true });
  try {
    const month = await writeMonth(zip, images);
    const runs = { unzip: [], persist: [] };
    for (let run = 0; run < RUNS; run++) {
      runs.unzip.push(await timed("unzip", ["-q", zip, "-d", unpacked]));
      rmSync(unpacked, { recursive: true });
      runs.persist.push(await persistOnce(server, project, zip, month));
    }
    const [unzip, persist] = [typical(runs.unzip), typical(runs.persist)];
    return {
      articles: ARTICLES,
      entries: month.entries,
      council_acts: month.acts,
      xml_bytes: month.xmlBytes,
      zip_bytes: statSync(zip).size,
      unzip_seconds: unzip.seconds,
      persist_seconds: persist.seconds,
      ratio: persist.seconds / unzip.seconds,
      peak_rss_bytes: persist.peakBytes,
    };
  } finally {
    rmSync(project, { recursive: true, force: true });
  }
}

/** Into a new, migrated database; throws unless every entry is accounted for and every act arrived whole. */
async function persistOnce(server, project, zip, month) {
  const name = `bench_dou_${randomBytes(4).toString("hex")}`;
  const url = `${server}/${name}`;
  const options = { cwd: project, env: { ...process.env, CONSELHOS_DATABASE_URL: url } };
  await query(`${server}/postgres`, `create database ${name}`);
  try {
    await timedCommand("conselhos", ["acts"], options);
    const run = await timedCommand("conselhos", ["persist", zip], options);
    const { entries } = run.report.files[0];
    const stored = await query(
      url,
      "select count(*)::integer as acts, sum(octet_length(conteudo))::integer as bytes from ato",
    );
    const counted = entries.new + entries.unknown_body + entries.skipped;
    if (counted !== month.entries || stored.acts !== month.acts || stored.bytes !== month.actBytes) {
      throw new Error(`persist went wrong: ${JSON.stringify({ month, entries, stored })}`);
    }
    return run;
  } finally {
    await query(`${server}/postgres`, `drop database ${name} with (force)`);
  }
}

async function query(url, sql) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows[0];
}

/** Sizes vary widely, one article in 50 comes in three parts out of order, and one in 90 is a council's. */
async function writeMonth(path, images) {
  const random = seededRandom();
  const prose = inventProse(random);
  const weights = Array.from({ length: ARTICLES }, () => 1 / (0.02 + random()) ** 1.3);
  const bytesPerWeight = (XML_BYTES - ARTICLES * 900) / weights.reduce((sum, weight) => sum + weight);
  const bytesPerCharacter = Buffer.byteLength(prose) / prose.length;
  const month = { entries: 0, xmlBytes: 0, acts: 0, actBytes: 0 };
  const zip = new yazl.ZipFile();
  const written = pipeline(zip.outputStream, createWriteStream(path));

  // One entry at a time, so that the month is never in memory.
  const add = async (name, bytes, compress) => {
    const stream = Readable.from([bytes]);
    zip.addReadStream(stream, name, { compress });
    month.entries++;
    await once(stream, "end");
  };
  for (const [index, weight] of weights.entries()) {
    const council = index % COUNCIL_EVERY === 0 && COUNCILS[month.acts++ % COUNCILS.length];
    const category = council || `Ministério ${index % 30}/Secretaria ${index % 600}`;
    const day = String(1 + Math.floor((28 * index) / ARTICLES)).padStart(2, "0");
    const id = 24_000_000 + index;
    const suffixes = index % 50 === 0 ? ["-2", "-1", "-3"] : [""];
    for (const suffix of suffixes) {
      const length = Math.floor((weight * bytesPerWeight) / bytesPerCharacter / suffixes.length);
      const start = Math.floor(random() * (prose.length - length));
      const html = `<p>${prose.slice(start, start + length)}</p>`;
      const xml = Buffer.from(articleXml({ id, part: 48_000_000 + month.entries, day, category, html }));
      month.xmlBytes += xml.length;
      if (council) month.actBytes += Buffer.byteLength(html);
      await add(`515_202608${day}_${id}${suffix}.xml`, xml, true);
    }
    if (Math.floor(((index + 1) * images) / ARTICLES) > Math.floor((index * images) / ARTICLES)) {
      await add(`1_MS_${day}_${index}.jpg`, randomBytes(IMAGE_BYTES), false);
    }
  }
  zip.end();
  await written;
  return month;
}

function articleXml({ id, part, day, category, html }) {
  return `\uFEFF<xml><article id="${part}" name="ATO SINTETICO ${id}" idOficio="${id - 12_000_000}" pubName="DO1" \
artType="Resolução" pubDate="${day}/08/2026" artClass="00028${":00000".repeat(11)}" artCategory="${category}" \
artSize="12" artNotes="" numberPage="1" pdfPage="http://example.invalid/index.jsp?data=${day}/08/2026&amp;jornal=515" \
editionNumber="150" highlightType="" highlightPriority="" highlight="" highlightimage="" highlightimagename="" \
idMateria="${id}">
  <body>
    <Identifica><![CDATA[ RESOLUÇÃO SINTÉTICA Nº ${id}]]></Identifica>
    <Data><![CDATA[]]></Data>
    <Ementa><![CDATA[ Dispõe sobre matéria sintética.]]></Ementa>
    <Titulo />
    <SubTitulo />
    <Texto><![CDATA[${html}]]></Texto>
  </body>
  <Midias />
</article></xml>`;
}

/** Paragraphs of made-up words, a few of them common, between rows of a table: it deflates much as the gazette does. */
function inventProse(random) {
  const syllables = "a ção de re con ta men to li ci pú bli ca da es pro so na ver gi tó ri o in fis".split(" ");
  const pick = (list, skew = 1) => list[Math.floor(random() ** skew * list.length)];
  const several = (least, most, make) => Array.from({ length: least + Math.floor(random() * (most - least)) }, make);
  const words = several(3000, 3000, () => several(1, 5, () => pick(syllables)).join(""));
  const paragraph = () => `<p>${several(10, 60, () => pick(words, 5)).join(" ")}.</p>`;
  const cell = () => `<td colspan="1" rowspan="1"><p>${Math.floor(random() * 1000)}</p></td>`;
  return several(12_000, 12_000, () => `${paragraph()}<tr>${several(0, 9, cell).join("")}</tr>`).join("");
}

function seededRandom() {
  let state = 2026;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}
