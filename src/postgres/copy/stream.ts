import { once } from "node:events";
import type { Writable } from "node:stream";
import pg from "pg";
import { viewOf } from "../../columnar/column.js";

const COPY_DATA = 0x64;
/** A message starts with its kind, and a 32-bit length that counts itself. */
const HEAD_BYTES = 5;

/**
 * Runs a `COPY … TO STDOUT` and writes its data to `out`; the driver still gets every other message. Each row is a
 * message, and pg-copy-streams makes a buffer for each, which on narrow rows is nearly a tenth of a first load.
 */
export async function copyTo(client: pg.Client, sql: string, out: Writable): Promise<void> {
  const socket = client.connection.stream;
  const [driver] = socket.listeners("data") as ((bytes: Buffer) => void)[];
  const sieve = new CopySieve(driver);
  const receive = (chunk: Buffer): void => {
    const data = sieve.sift(chunk);
    if (data.length > 0 && !out.write(data)) socket.pause();
  };
  out.on("drain", () => socket.resume());
  const query = new pg.Query(sql);
  const submit = query.submit.bind(query);
  // Not sooner: after a failed statement the driver may be in the middle of a message.
  query.submit = (connection) => {
    socket.on("data", receive).off("data", driver);
    return submit(connection);
  };
  try {
    await once(client.query(query), "end");
  } finally {
    out.removeAllListeners("drain");
    socket.removeAllListeners("data").on("data", driver).resume();
  }
}

/** Parts the contents of CopyData messages from the rest of the server's stream, which may be cut anywhere. */
export class CopySieve {
  readonly #pass: (bytes: Buffer) => void;
  readonly #head = Buffer.alloc(HEAD_BYTES);
  #headLength = 0;
  /** What is still to come of the current message. */
  #left = 0;

  constructor(pass: (bytes: Buffer) => void) {
    this.#pass = pass;
  }

  /**
   * Moves the data to the start of `chunk`, and returns that part. Other bytes are passed on at once, even half a
   * head: after an error the driver takes over wherever the last read ended.
   */
  sift(chunk: Buffer): Buffer {
    const head = this.#head;
    const view = viewOf(chunk);
    let kept = 0;
    for (let at = 0; at < chunk.length; ) {
      // Nearly every message is a row that lies whole in this chunk.
      if (this.#left === 0 && this.#headLength === 0 && chunk[at] === COPY_DATA && at + HEAD_BYTES <= chunk.length) {
        const end = at + 1 + view.getUint32(at + 1);
        if (end <= chunk.length) {
          chunk.copyWithin(kept, at + HEAD_BYTES, end);
          kept += end - at - HEAD_BYTES;
          at = end;
          continue;
        }
      }
      const start = at;
      if (this.#left === 0) {
        while (this.#headLength < HEAD_BYTES && at < chunk.length) head[this.#headLength++] = chunk[at++];
        if (this.#headLength === HEAD_BYTES) {
          this.#headLength = 0;
          this.#left = head.readUInt32BE(1) - 4;
        }
      }
      const end = Math.min(chunk.length, at + this.#left);
      if (head[0] === COPY_DATA) {
        chunk.copyWithin(kept, at, end);
        kept += end - at;
      } else this.#pass(Buffer.from(chunk.subarray(start, end)));
      this.#left -= end - at;
      at = end;
    }
    return chunk.subarray(0, kept);
  }
}
