import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { emptyPagePool } from "./page-pool.js";
import { LEVEL, loadZstd, native, nativeOptions, wasmModulePath } from "./zstd.js";

/** A thread takes longer to start than a small run takes to compress everything. */
const INLINE_BYTES = 4 * 2 ** 20;
const SMALL_PAGE = 16 * 2 ** 10;

const BACKLOG_BYTES = 5 * 2 ** 20;
const MOST_THREADS = 4;

/** wasm memory never shrinks, so idle threads are stopped. */
const IDLE_MS = 2000;

const THREAD_SOURCE = `
  const { parentPort, workerData } = require("node:worker_threads");
  const zstd = require(workerData.module);
  zstd.init().then(() => parentPort.on("message", (page) => {
    const packed = zstd.compress(page, workerData.level);
    parentPort.postMessage(packed, [packed.buffer]);
  }));`;

interface Job {
  size: number;
  resolve(packed: Uint8Array): void;
  reject(error: Error): void;
}

class Thread {
  readonly jobs: Job[] = [];
  readonly #worker: Worker;

  constructor() {
    const workerData = { module: wasmModulePath(), level: LEVEL };
    this.#worker = new Worker(THREAD_SOURCE, { eval: true, workerData, execArgv: [] });
    this.#worker.on("message", (packed: Uint8Array) => {
      this.jobs.shift()?.resolve(packed);
      if (this.jobs.length === 0) this.#worker.unref();
    });
    this.#worker.on("error", (error) => {
      threads = threads.filter((thread) => thread !== this);
      for (const job of this.jobs.splice(0)) job.reject(error);
    });
  }

  get backlog(): number {
    return this.jobs.reduce((sum, job) => sum + job.size, 0);
  }

  compress(page: Uint8Array): Promise<Uint8Array> {
    this.#worker.ref();
    this.#worker.postMessage(page);
    return new Promise((resolve, reject) => this.jobs.push({ size: page.length, resolve, reject }));
  }

  stop(): void {
    void this.#worker.terminate();
  }
}

let threads: Thread[] = [];
let recentBytes = 0;
let idleTimer: NodeJS.Timeout | undefined;

/** Compresses a page, off the main thread once there is enough work. Threads read it in shared memory. */
export async function compressPage(page: Uint8Array): Promise<Uint8Array> {
  recentBytes += page.length;
  idleTimer = idleTimer?.refresh() ?? setTimeout(release, IDLE_MS).unref();
  if (recentBytes < INLINE_BYTES || page.length < SMALL_PAGE) return (await loadZstd()).compress(page);
  if (!native) return leastBusyThread().compress(page);
  return new Promise((resolve, reject) => {
    native?.zstdCompress(page, nativeOptions(page.length), (error, packed) =>
      error ? reject(error) : resolve(packed),
    );
  });
}

/** Another thread is started only when the running ones have fallen behind. */
function leastBusyThread(): Thread {
  const [best] = threads.toSorted((a, b) => a.backlog - b.backlog);
  if (best && (best.backlog < BACKLOG_BYTES || threads.length >= Math.min(MOST_THREADS, availableParallelism())))
    return best;
  threads.push(new Thread());
  return threads[threads.length - 1];
}

function release(): void {
  if (threads.some((thread) => thread.jobs.length > 0)) {
    idleTimer?.refresh();
    return;
  }
  for (const thread of threads.splice(0)) thread.stop();
  recentBytes = 0;
  emptyPagePool();
}
