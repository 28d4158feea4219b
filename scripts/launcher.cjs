#!/usr/bin/env node
// Runs the bundle beside this file with V8's code cache, which Node 20 does not keep by itself.
// Compiling afresh would take a short sync about as long as its work does.
const fs = require("node:fs");
const path = require("node:path");
const { Script } = require("node:vm");

// The cache holds only the functions that have run, so the first few runs of each kind add to it.
// How many modules a run asks for tells its kind: a merge needs more than a run with nothing to do.
// With a cache that only an idle run wrote, a sync of one row takes about a sixth more CPU time.
const WARM_UP_RUNS = 3;
const KINDS = 64;
// In a longer run V8 discards the code that started it, which is the code most worth keeping.
const SHORT_RUN_MS = 1000;
let required = 0;

const bundle = __filename.replace(/\.cjs$/, ".bundle.cjs");
const source = fs.readFileSync(bundle, "latin1");
// V8 checks only the source's length; the build ends the bundle with a digest of it.
const stamp = `${source.slice(-17, -1)} ${process.version} ${process.arch}\n`;
const file = cacheFile();
const cached = readCache();

const script = new Script(source, { filename: bundle, cachedData: cached?.data });
const isCold = !cached || script.cachedDataRejected;
const runs = isCold ? Buffer.alloc(KINDS) : cached.runs;
process.once("exit", warmCache);
setTimeout(beginLongRun, SHORT_RUN_MS).unref();
script.runInThisContext()(requireCounted, bundle);

function warmCache() {
  if (runs[required % KINDS]++ < WARM_UP_RUNS) writeCache();
}

function beginLongRun() {
  process.off("exit", warmCache);
  if (isCold) warmCache();
  // A new flag voids every code cache, so the worker threads get time to write theirs too.
  setTimeout(limitHeapGrowth, SHORT_RUN_MS).unref();
}

/** V8 would let its heap grow to four times what is in use. */
function limitHeapGrowth() {
  require("node:v8").setFlagsFromString("--heap-growing-percent=100");
}

function requireCounted(name) {
  required++;
  return require(name);
}

/** One for each command, beside the bundle; in the user's own cache folder if that cannot be written to. */
function cacheFile() {
  const command = /^[a-z-]{1,20}$/.test(process.argv[2] ?? "") ? process.argv[2] : "help";
  const name = `${path.basename(__filename, ".cjs")}.${command}.v8`;
  try {
    fs.accessSync(__dirname, fs.constants.W_OK);
    return path.join(__dirname, ".cache", name);
  } catch {
    const { XDG_CACHE_HOME, HOME } = process.env;
    const home = XDG_CACHE_HOME || (HOME && path.join(HOME, ".cache"));
    return home && path.join(home, "pg2delta", name);
  }
}

function readCache() {
  try {
    const bytes = fs.readFileSync(file);
    if (bytes.toString("latin1", KINDS, KINDS + stamp.length) !== stamp) return undefined;
    return { runs: bytes.subarray(0, KINDS), data: bytes.subarray(KINDS + stamp.length) };
  } catch {
    return undefined;
  }
}

function writeCache() {
  const temporary = `${file}.${process.pid}`;
  try {
    fs.mkdirSync(path.dirname(file), { recursive: true });
    const bytes = Buffer.concat([runs, Buffer.from(stamp, "latin1"), script.createCachedData()]);
    // Flushed before it gets its name, since V8 does not check a cache's contents.
    fs.writeFileSync(temporary, bytes, { flush: true });
    fs.renameSync(temporary, file);
  } catch {
    // Without a cache, the next run is only slower.
    if (fs.existsSync(temporary)) fs.unlinkSync(temporary);
  }
}
