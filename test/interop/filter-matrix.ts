/** A table of each type's extreme values, spread over many files, and the filters that statistics might answer wrongly. */
import { writeCheckpoint } from "../../src/delta/log/checkpoint-writer.js";
import { plainPipeline } from "./engines.js";

const LAST = "\u{10ffff}";
const NINES = "9".repeat(29);
const INSTANTS = ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "2024-02-29 12:00:00.000001"];
const LAST_INSTANT = "9999-12-31 23:59:59.999999";

/**
 * Each column's type and values. One value with no bound turns skipping off for its column, so those values have columns
 * of their own, named `odd_`.
 */
const COLUMNS = {
  flag: ["boolean", "false", "true"],
  small: ["smallint", "-32768", "0", "32767"],
  whole: ["integer", "-2147483648", "2147483647"],
  // delta-rs's QueryBuilder panics if one column holds both ends.
  low: ["bigint", "-9223372036854775808", "-9223372036854775807", "0"],
  high: ["bigint", "9007199254740993", "9223372036854775806", "9223372036854775807"],
  single: ["real", "-3.4028235e38", "1e-45", "0.1", "16777216"],
  dual: ["double precision", "-1.7976931348623157e308", "0", "5e-324", "0.1", "2e23"],
  odd_single: ["real", "-Infinity", "1.5", "NaN", "Infinity"],
  odd_dual: ["double precision", "-Infinity", "1.5", "NaN", "Infinity"],
  d9: ["decimal(9,2)", "-9999999.99", "0.01", "9999999.99"],
  d18: ["decimal(18,4)", "-12345678901234.5678", "0.0001", "100.5000", "90071992547409.9301"],
  d38: ["decimal(38,9)", "-123456789012345.123456789", "0.000000001", "100.000000000", "99999999.999999999"],
  odd_d38: ["decimal(38,9)", `-${NINES}.999999999`, "1.000000000", `${NINES}.999999998`, `${NINES}.999999999`],
  words: ["text", "", 'a"\\\n', "z".repeat(70), `${"z".repeat(64)}é`, "é".repeat(90), "\uffff", "😀".repeat(20)],
  odd_words: ["text", "a", LAST.repeat(17), LAST.repeat(18)],
  bytes: ["bytea", "", "00", "7f80", "ff".repeat(70)],
  day: ["date", "0001-01-01", "1582-10-10", "1969-12-31", "9999-12-31"],
  at: ["timestamptz", ...INSTANTS, "9999-12-31 23:59:59.999"],
  odd_at: ["timestamptz", ...INSTANTS, LAST_INSTANT],
  wall: ["timestamp", ...INSTANTS],
  odd_wall: ["timestamp", ...INSTANTS, LAST_INSTANT],
  secret: ["text", "hidden a", "hidden b"],
  preço: ["integer", "1", "2"],
  order: ["integer", "1", "2"],
  empty: ["integer"],
  added: ["integer", "1", "2"],
};

const PLACES = Math.max(...Object.values(COLUMNS).map((column) => column.length - 1));

function inPostgres(type, value) {
  if (value === undefined) return "null";
  const text = type === "bytea" ? `\\x${value}` : type === "timestamptz" ? `${value}Z` : value;
  return `'${value === LAST_INSTANT ? "infinity" : text}'::${type}${type === "text" ? ' collate "C"' : ""}`;
}

/** A row with the value at `place` of each column; nulls if there is no place. */
function insert(partition, file, place, names) {
  const cells = names.map((name) => {
    const [type, ...values] = COLUMNS[name];
    return inPostgres(type, values[place % values.length]);
  });
  return `insert into cells ("${partition}", ${names.map((name) => `"${name}"`)}) values ('${file}', ${cells});`;
}

/**
 * Syncs the table `cells`, with a file for each value of the column `partition`. Each value is in a file with itself alone, and in one with a null and its neighbour. The older
 * files lack a column, and are in a checkpoint. The newer ones lose a row, which under `deletion_vectors` they still hold.
 */
export async function syncedMatrix(partition, settings = {}) {
  const p = await plainPipeline();
  const all = Object.keys(COLUMNS);
  const first = all.filter((name) => name !== "added");
  await p.sql(
    `create table cells (id serial primary key, "${partition}" text, ${first.map((it) => `"${it}" ${COLUMNS[it][0]}`)})`,
  );
  const fill = (file, places, names) => p.sql(places.map((place) => insert(partition, file, place, names)).join(""));
  await fill("nulls", [undefined, undefined], first);
  for (let place = 0; place < PLACES; place++) await fill(`alone${place}`, [place, place], first);
  p.mirror("cells", { partition_by: partition, timestamp_ntz: true, statistics: { exclude: ["secret"] }, ...settings });
  await p.sync();
  await p.sql("alter table cells add added integer");
  for (let place = 0; place < PLACES; place++) await fill(`mixed${place}`, [place, place, undefined, place + 1], all);
  await p.sync();
  await writeCheckpoint((await p.table("cells")).storage, (await p.table("cells")).snapshot);
  await p.sql(
    `delete from cells where id in (select min(id) from cells where "${partition}" like 'mixed%' group by "${partition}")`,
  );
  await p.sync();
  return p;
}

export async function filtersOf(p) {
  const filters = Object.entries(COLUMNS).flatMap(([column, [type, ...all]]) => {
    const values = all.length > 0 ? all.filter((value) => value !== "NaN") : ["1", "2"];
    // Each value is a bound of some file, so `=` tries every bound. The others keep only the least or the greatest.
    const edges = { "<>": values[0], "<=": values[0], "<": values[1], ">": values.at(-2), ">=": values.at(-1) };
    const comparisons = [
      ...values.map((value) => ["=", value]),
      ...Object.entries(edges),
      ["is null"],
      ["is not null"],
    ];
    return comparisons.map(([sign, value]) => ({ column, type, sign, value }));
  });
  const all = [];
  for (const filter of filters) all.push(await answered(p, filter));
  return all;
}

/** The filter with the ids that Postgres finds. Engines disagree on whether NaN is the greatest, so `unsure` may go either way. */
export async function answered(p, filter) {
  const { column, type, sign, value } = filter;
  const ids = async (where) => (await p.sql(`select id from cells where ${where}`)).map(({ id }) => id);
  return {
    ...filter,
    ids: await ids(`"${column}" ${sign} ${value === undefined ? "" : inPostgres(type, value)}`),
    unsure: sign.startsWith(">") ? await ids(`"${column}"::text = 'NaN'`) : [],
  };
}

/** The filters for which a reader's ids, or its error, are not Postgres's answer. */
export function mismatches(filters, answers) {
  return filters.flatMap(({ column, sign, value = "", ids, unsure }, index) => {
    const sure = (all) => String(all.filter((id) => !unsure.includes(id)).sort((a, b) => a - b));
    const found = Array.isArray(answers[index]) ? sure(answers[index]) : answers[index];
    return found === sure(ids) ? [] : `${column} ${sign} ${value.slice(0, 40)}: ${found} instead of ${sure(ids)}`;
  });
}
