// The goals, as ratios within one run. A goal whose figures this run lacks is left out.
import { changeGoals } from "./changes.mjs";
import { lakeGoals } from "./lake.mjs";
import { pgbenchGoals } from "./pgbench.mjs";
import { pipelineGoals } from "./pipeline.mjs";
import { queryGoals } from "./queries.mjs";
import { readerGoals } from "./readers.mjs";

const MB = 2 ** 20;

export function judge({ sync = [], watch, dou, load, lake, pipeline, pgbench, queries, changes, readers }) {
  const find = (kind, rows) => sync.find((it) => it.kind === kind && it.rows === rows);
  const [wide311, wide10k, narrow1m, narrow10m] = [
    find("wide", 311),
    find("wide", 1e4),
    find("narrow", 1e6),
    find("narrow", 1e7),
  ];
  const speedUp = (sides) => sides?.peer?.seconds / sides?.ours.seconds;
  const ours = (result, step) => result?.[step].ours;
  const overAdbc = (result) => result?.firstLoad.adbc?.seconds / ours(result, "firstLoad")?.seconds;
  const fullOverLoad = (result) => result?.fullReload.seconds / ours(result, "firstLoad")?.seconds;
  const goals = [
    ["1 changed row, 311 wide rows: times faster than the peer", speedUp(wide311?.oneRow), ">=", 1.5],
    ["1 changed row, 1M narrow rows: times faster than the peer", speedUp(narrow1m?.oneRow), ">=", 2],
    [
      "1 changed row, 1M narrow rows: times faster than --full",
      narrow1m?.fullReload.seconds / ours(narrow1m, "oneRow")?.seconds,
      ">=",
      10,
    ],
    ["1 changed row, 10,000 wide rows: times faster than the peer", speedUp(wide10k?.oneRow), ">=", 2.5],
    [
      "1 changed row: time at 10M rows over 1M",
      ours(narrow10m, "oneRow")?.seconds / ours(narrow1m, "oneRow")?.seconds,
      "<=",
      1.3,
    ],
    [
      "Nothing pending: time over `node -e 0`",
      ours(narrow1m, "nothingPending")?.seconds / narrow1m?.nothingPending.bareNode.seconds,
      "<=",
      3,
    ],
    ["First load, 1M narrow rows: times faster than the peer", speedUp(narrow1m?.firstLoad), ">=", 1.5],
    ["First load, 1M narrow rows: times faster than ADBC", overAdbc(narrow1m), ">=", 1],
    ["--full, 1M narrow rows: time over a first load", fullOverLoad(narrow1m), "<=", 1],
    ["--full, 1M narrow rows: MB", narrow1m?.fullReload.peakBytes / MB, "<=", 300],
    ["First load, 1M narrow rows: MB", ours(narrow1m, "firstLoad")?.peakBytes / MB, "<=", 300],
    ["First load, 10,000 wide rows: times faster than the peer", speedUp(wide10k?.firstLoad), ">=", 1.5],
    ["First load, 10,000 wide rows: times faster than ADBC", overAdbc(wide10k), ">=", 1],
    ["--full, 10,000 wide rows: time over a first load", fullOverLoad(wide10k), "<=", 1],
    ["First load, 10,000 wide rows: MB", ours(wide10k, "firstLoad")?.peakBytes / MB, "<=", 300],
    ["100 scattered rows of 1M: times faster than the peer", speedUp(narrow1m?.scatteredRows), ">=", 3],
    ["200,000 changed rows of 1M: times faster than the peer", speedUp(narrow1m?.manyRows), ">=", 2],
    [
      "First load: time at 10M rows over 1M",
      ours(narrow10m, "firstLoad")?.seconds / ours(narrow1m, "firstLoad")?.seconds,
      "<=",
      11,
    ],
    [
      "First load: memory at 10M rows over 1M",
      ours(narrow10m, "firstLoad")?.peakBytes / ours(narrow1m, "firstLoad")?.peakBytes,
      "<=",
      1.3,
    ],
    ["Peek of 5,000 wide inserts: MB", wide10k?.widePeek.peakBytes / MB, "<=", 150],
    ["Quiet watch: ms from commit to readable, median", watch?.quietMs, "<=", 55],
    ["Watch at 500 commits a second: ms from commit to readable, median", watch?.p50Ms, "<=", 140],
    ["Watch: ms from commit to readable, 99th percentile", watch?.p99Ms, "<=", 1000],
    ["Watch: percent of a core when idle", 100 * watch?.idleCpuShare, "<=", 1],
    ["persist, a month: time over unzip", dou?.month.ratio, "<=", 3],
    ["persist, a month: MB", dou?.month.peak_rss_bytes / MB, "<=", 250],
    ["persist, 650 MB with images: time over unzip", dou?.with_images?.ratio, "<=", 3],
    ["persist, 650 MB with images: MB", dou?.with_images?.peak_rss_bytes / MB, "<=", 250],
    ["load, 230,000 rows: time over \\copy", load?.month.ratio, "<=", 2],
    ["load, 230,000 rows: MB", load?.month.peakBytes / MB, "<=", 200],
    ["load: memory at ten times the rows", load?.tenfold?.peakBytes / load?.month.peakBytes, "<=", 1.1],
    ...lakeGoals(lake),
    ...pipelineGoals(pipeline),
    ...pgbenchGoals(pgbench),
    ...queryGoals(queries),
    ...changeGoals(changes),
    ...readerGoals(readers),
  ];
  return goals
    .filter(([, measured]) => Number.isFinite(measured))
    .map(([goal, measured, sense, limit]) => ({
      goal,
      measured: Number(measured.toPrecision(3)),
      target: `${sense} ${limit}`,
      met: sense === ">=" ? measured >= limit : measured <= limit,
    }));
}
