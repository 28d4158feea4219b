import { once } from "node:events";
import { Socket, type SocketConstructorOpts } from "node:net";
import { type Duplex, PassThrough } from "node:stream";
import pg from "pg";
import { type Block, RowGatherer } from "./rows.js";

const READ_BYTES = 2 ** 18;
/** The memory of the blocks that may wait for the reader, so that the server goes on while that writes files. */
const AHEAD_BYTES = 4 * 2 ** 20;

/** Every socket of a thread reads into this, since each read is dealt with before the next. */
const readBuffer = Buffer.allocUnsafeSlow(READ_BYTES);

/** The sockets whose listener keeps nothing of a chunk. */
const copying = new WeakSet<object>();

/** A socket that allocates nothing for the reads of a COPY. TLS reads for itself, and so goes without this. */
export function thriftySocket(): Socket {
  const callback = (length: number): boolean => {
    const chunk = readBuffer.subarray(0, length);
    socket.emit("data", copying.has(socket) ? chunk : Buffer.from(chunk));
    return true;
  };
  const socket = new Socket({ onread: { buffer: readBuffer, callback } } as SocketConstructorOpts);
  return socket;
}

/**
 * One `COPY … TO STDOUT (FORMAT binary)`; the driver still gets every other message. pg-copy-streams makes a buffer
 * for each row, which on narrow rows is a large part of a first load.
 */
export class CopyOut {
  readonly #blocks = new PassThrough({ objectMode: true });
  #waitingBytes = 0;
  /** While the statement runs. */
  #running: { socket: Duplex; gatherer: RowGatherer } | undefined;

  /** `start` runs the statement when it is the connection's turn. With `cancel`, a reader that stops spares the rest. */
  async *read(
    start: () => Promise<void>,
    timed: <T>(next: Promise<T>) => Promise<T>,
    cancel?: () => Promise<void>,
  ): AsyncGenerator<Block> {
    const stream = this.#blocks;
    const blocks: AsyncIterator<Block> = stream[Symbol.asyncIterator]();
    start().then(
      () => stream.end(),
      (error) => stream.destroy(error),
    );
    let block: Block | undefined;
    const next = async (): Promise<Block | undefined> => {
      if (block) this.#release(block);
      block = (await blocks.next()).value;
      return block;
    };
    try {
      while (await timed(next())) yield block as Block;
    } finally {
      // The protocol has no way out of a COPY but through its end.
      if (stream.writable) await drain(next, cancel);
    }
  }

  #hold(block: Block): void {
    this.#blocks.write(block);
    this.#waitingBytes += block.bytes.length;
    if (this.#waitingBytes > AHEAD_BYTES) this.#running?.socket.pause();
  }

  #release(block: Block): void {
    this.#running?.gatherer.recycle(block);
    this.#waitingBytes -= block.bytes.length;
    if (this.#waitingBytes <= AHEAD_BYTES) this.#running?.socket.resume();
  }

  async run(client: pg.Client, sql: string): Promise<void> {
    const socket = client.connection.stream;
    const [driver] = socket.listeners("data") as ((bytes: Buffer) => void)[];
    const gatherer = new RowGatherer((block) => this.#hold(block), driver);
    this.#running = { socket, gatherer };
    const query = new pg.Query(sql);
    const submit = query.submit.bind(query);
    // Not sooner: after a failed statement the driver may be in the middle of a message.
    query.submit = (connection) => {
      copying.add(socket.on("data", (chunk) => gatherer.push(chunk)).off("data", driver));
      return submit(connection);
    };
    try {
      const results: pg.QueryResult[] = (await once(client.query(query), "end")).flat();
      gatherer.end(Number(results.find(({ command }) => command === "COPY")?.rowCount));
    } finally {
      this.#running = undefined;
      copying.delete(socket);
      socket.removeAllListeners("data").on("data", driver).resume();
    }
  }
}

async function drain(next: () => Promise<Block | undefined>, cancel?: () => Promise<void>): Promise<void> {
  await cancel?.().catch(() => {});
  try {
    while (await next());
  } catch {
    // The cancellation arrives as an error.
  }
}
