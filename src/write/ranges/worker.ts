/** Where a worker thread starts. It serves the requests of thread.ts. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { asPg2DeltaError } from "../../errors.js";
import { RangeComparer } from "./range-comparer.js";
import type { RangeWorker } from "./range-reader.js";
import { RangeWriter } from "./range-writer.js";
import type { Reply, Request, ThreadData } from "./thread.js";

const port = parentPort as MessagePort;
const interrupt = new AbortController();
const worker = createWorker(workerData, interrupt.signal);
/** One for each event that the main thread has yet to deal with, oldest first. */
const waiting: (() => void)[] = [];

port.on("message", (request: Request) => {
  if (request.call === "emitted") waiting.shift()?.();
  else if (request.call === "abort") interrupt.abort();
  else if (request.call === "close") void worker.close().finally(() => port.close());
  else {
    (request.call === "run" ? worker.run(request.job, emit) : worker.connected(async (pid) => pid)).then(
      (result) => reply({ result }),
      (error) => reply({ error: asPg2DeltaError(error).toJSON() }),
    );
  }
});

function createWorker({ kind, setup }: ThreadData, signal: AbortSignal): RangeWorker<unknown, unknown, unknown> {
  return kind === "write" ? new RangeWriter(setup, signal) : new RangeComparer(setup, signal);
}

function emit(event: unknown): Promise<void> {
  reply({ event });
  return new Promise((resolve) => waiting.push(resolve));
}

function reply(message: Reply): void {
  port.postMessage(message);
}
