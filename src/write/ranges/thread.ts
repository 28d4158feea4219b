/** A `RangeWorker` on a thread of its own, as the main thread sees it. worker.ts is the other end. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { type ErrorCode, Pg2DeltaError } from "../../errors.js";
import type { CompareSetup } from "./range-comparer.js";
import type { Emit, RangeWorker, WorkerSetup } from "./range-reader.js";

/** The build puts the thread's own bundle beside each command's. */
const ENTRY = import.meta.url.endsWith(".cjs") ? "./worker.cjs" : "./worker.js";

/** Rows are in buffers, which only a collection frees. A small young generation brings those sooner. */
const resourceLimits = { maxYoungGenerationSizeMb: 3 };

export type ThreadData = { kind: "write"; setup: WorkerSetup } | { kind: "compare"; setup: CompareSetup };

export type Request = { call: "connect" | "close" | "abort" | "emitted" } | { call: "run"; job: unknown };

export type Reply =
  { event: unknown } | { result: unknown } | { error: { code: ErrorCode; message: string; remedy?: string } };

export class RangeThread<Job, Event, Result> implements RangeWorker<Job, Event, Result> {
  readonly #worker: Worker;
  readonly #exited: Promise<unknown>;
  #call: { resolve(result: unknown): void; reject(error: unknown): void; emit?: Emit<Event> } | undefined;
  #failure: unknown;

  constructor(data: ThreadData, signal: AbortSignal | undefined) {
    // The host program's flags, such as --input-type or --inspect, are not for this thread.
    this.#worker = new Worker(new URL(ENTRY, import.meta.url), { workerData: data, execArgv: [], resourceLimits });
    const abort = (): void => this.#send({ call: "abort" });
    signal?.addEventListener("abort", abort);
    this.#worker.on("message", (reply: Reply) => void this.#receive(reply));
    this.#exited = once(this.#worker, "exit")
      .then(
        () => new Error("a worker thread ended in the middle of its work"),
        (error) => error,
      )
      .then((error) => {
        signal?.removeEventListener("abort", abort);
        this.#failure ??= error;
        this.#call?.reject(this.#failure);
      });
  }

  async connected<T>(work: (pid: number) => Promise<T>): Promise<T> {
    return work(await this.#request({ call: "connect" }));
  }

  run(job: Job, emit: Emit<Event>): Promise<Result> {
    return this.#request({ call: "run", job }, emit);
  }

  async close(): Promise<void> {
    this.#send({ call: "close" });
    await this.#exited;
  }

  #request<T>(request: Request, emit?: Emit<Event>): Promise<T> {
    if (this.#failure) return Promise.reject(this.#failure);
    return new Promise((resolve, reject) => {
      this.#call = { resolve: resolve as (result: unknown) => void, reject, emit };
      this.#send(request);
    });
  }

  async #receive(reply: Reply): Promise<void> {
    if ("result" in reply) return this.#call?.resolve(reply.result);
    if ("error" in reply) {
      const { code, message, ...options } = reply.error;
      return this.#call?.reject(this.#failure ?? new Pg2DeltaError(code, message, options));
    }
    try {
      await this.#call?.emit?.(reply.event as Event);
    } catch (error) {
      this.#failure ??= error;
      this.#send({ call: "abort" });
    }
    this.#send({ call: "emitted" });
  }

  #send(request: Request): void {
    this.#worker.postMessage(request);
  }
}
