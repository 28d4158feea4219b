import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { LARGE_ROW } from "../../src/columnar/batch.js";
import { Connection } from "../../src/postgres/connection.js";
import { LARGEST_VALUE, RowGatherer } from "../../src/postgres/copy/rows.js";
import { createDatabase } from "../support/fixtures.js";

async function open({ signal = undefined, through = async (url) => url } = {}) {
  const connection = await Connection.open(await through((await createDatabase()).url), { signal });
  onTestFinished(() => connection.close());
  const copy = (select, cancel = undefined) =>
    connection.copyOut(`copy (select v::text from (${select}) as q (v)) to stdout (format binary)`, cancel);
  const text = async (select) => {
    const values = [];
    for await (const block of copy(select)) values.push(firstFields(block).join("\n"));
    return `${values.join("\n")}\n`;
  };
  return { connection, copy, text };
}

const firstFields = ({ bytes, starts }) =>
  Array.from(starts, (at) => Buffer.from(bytes.subarray(at + 4, at + 4 + bytes.readInt32BE(at))));
const int32 = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
const row = (...values) =>
  Buffer.concat([Buffer.of(0, values.length), ...values.flatMap((it) => [int32(it.length), it])]);
const HEADER = Buffer.concat([Buffer.from("PGCOPY\n\xff\r\n\0", "latin1"), Buffer.alloc(8)]);
const TRAILER = Buffer.of(0xff, 0xff);

const lines = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");
const ENDLESS = "select generate_series(1, 1e15)";

function frame([kind, body]) {
  const head = Buffer.alloc(5, kind);
  head.writeUInt32BE(4 + body.length, 1);
  return Buffer.concat([head, body]);
}

/** A proxy that hands on each answer in two reads, cut inside the head of its closing ReadyForQuery. */
async function splittingProxy(address) {
  const url = new URL(address);
  const target = { host: url.hostname, port: Number(url.port) };
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect(target);
    let answer = Buffer.alloc(0);
    client.pipe(server).on("data", async (chunk) => {
      answer = Buffer.concat([answer, chunk]);
      if (answer.toString("latin1", answer.length - 6, answer.length - 1) !== "Z\0\0\0\x05") return;
      const whole = answer;
      answer = Buffer.alloc(0);
      client.write(whole.subarray(0, -3));
      // Two turns of the event loop, so that the client has read the first part.
      await setImmediate();
      await setImmediate();
      client.write(whole.subarray(-3));
    });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  return Object.assign(url, { port: proxy.address().port, search: "sslmode=disable" }).href;
}

test("however the server's stream is cut, the rows come out and every other message is passed on whole", () => {
  const message = fc.tuple(fc.constantFrom("d", "d", "H", "N", "c", "E", "Z"), fc.uint8Array({ maxLength: 40 }));
  const property = fc.property(fc.array(message), fc.integer({ min: 1, max: 100 }), (messages, size) => {
    const all = [...messages.map(([kind, body]) => [kind, kind === "d" ? row(body) : body]), ["d", TRAILER]];
    const first = all.find(([kind]) => kind === "d");
    first[1] = Buffer.concat([HEADER, first[1]]);
    const wire = Buffer.concat(all.map(frame));
    const [rows, passed] = [[], []];
    const gatherer = new RowGatherer(
      (block) => rows.push(...firstFields(block)),
      (bytes) => passed.push(bytes),
    );
    for (let at = 0; at < wire.length; at += size) gatherer.push(wire.subarray(at, at + size));
    gatherer.end(messages.filter(([kind]) => kind === "d").length);
    expect(rows).toEqual(messages.filter(([kind]) => kind === "d").map(([, body]) => Buffer.from(body)));
    expect(Buffer.concat(passed)).toEqual(Buffer.concat(messages.filter(([kind]) => kind !== "d").map(frame)));
  });
  fc.assert(property, { numRuns: 1000, seed: 1 });
});

test("no byte of another message is held back, since the driver may take over at any moment", () => {
  const ready = frame(["Z", Buffer.from("I")]);
  for (let length = 1; length <= ready.length; length++) {
    const passed = [];
    new RowGatherer(
      () => {},
      (bytes) => passed.push(bytes),
    ).push(ready.subarray(0, length));
    expect(Buffer.concat(passed)).toEqual(ready.subarray(0, length));
  }
});

test("a stream that ends early, at any byte, is never taken for a short table", () => {
  const bodies = [Buffer.concat([HEADER, row(Buffer.from("a"))]), row(Buffer.from("bc")), TRAILER];
  const wire = Buffer.concat(bodies.map((body) => frame(["d", body])));
  for (let length = 0; length < wire.length; length++) {
    const gatherer = new RowGatherer(
      () => {},
      () => {},
    );
    gatherer.push(wire.subarray(0, length));
    expect(() => gatherer.end(2)).toThrow("ended before its trailer");
  }
});

test("two rows in one message are never taken for one row", () => {
  const gatherer = new RowGatherer(expect.unreachable, expect.unreachable);
  const rows = Buffer.concat([HEADER, row(Buffer.from("a")), row(Buffer.from("b"))]);
  gatherer.push(Buffer.concat([frame(["d", rows]), frame(["d", TRAILER])]));
  expect(() => gatherer.end(2)).toThrow("had 1 of 2 rows");
});

test("a value that is too large is reported from its length, and the messages after it still reach the driver", () => {
  const [blocks, passed] = [[], []];
  const gatherer = new RowGatherer(
    (block) => blocks.push({ keys: firstFields(block).map(String), oversized: block.oversized }),
    (bytes) => passed.push(bytes),
  );
  const size = LARGEST_VALUE + 2 ** 20;
  const start = Buffer.concat([Buffer.of(0, 2), int32(1), Buffer.from("b"), int32(size)]);
  gatherer.push(frame(["d", Buffer.concat([HEADER, row(Buffer.from("a"), Buffer.from("x"))])]));
  for (const byte of Buffer.concat([Buffer.from("d"), int32(4 + start.length + size), start]))
    gatherer.push(Buffer.of(byte));
  expect(blocks).toEqual([{ keys: ["a"] }, { keys: ["b"], oversized: { field: 1, size } }]);

  const megabyte = Buffer.alloc(2 ** 20, "d");
  for (let sent = 0; sent < size; sent += megabyte.length) gatherer.push(megabyte);
  const ready = frame(["Z", Buffer.from("I")]);
  gatherer.push(Buffer.concat([frame(["d", row(Buffer.from("c"), Buffer.from("x"))]), frame(["d", TRAILER]), ready]));
  gatherer.end(3);
  expect([blocks.length, Buffer.concat(passed)]).toEqual([2, ready]);
});

test("a large row gets a block of its own and of its own size, wherever the stream is cut", () => {
  const large = (key) => row(Buffer.from(key), Buffer.alloc(LARGE_ROW, key));
  const small = (key) => row(Buffer.from(key), Buffer.from(key));
  const rows = [
    Buffer.concat([HEADER, large("a")]),
    small("b"),
    small("c"),
    large("d"),
    large("e"),
    small("f"),
    TRAILER,
  ];
  const stream = Buffer.concat(rows.map((body) => frame(["d", body])));
  for (const size of [8191, 65_536, 250_001]) {
    const blocks = [];
    const gatherer = new RowGatherer((block) => blocks.push(block), expect.unreachable);
    for (let at = 0; at < stream.length; at += size) gatherer.push(stream.subarray(at, at + size));
    gatherer.end(6);
    expect(blocks.map((block) => firstFields(block).join(""))).toEqual(["a", "bc", "d", "e", "f"]);
    expect(blocks[2].bytes.buffer.byteLength).toBe(5 + large("d").length);
  }
});

test("warnings between the rows are not data", async () => {
  const { connection, text } = await open();
  await connection.query(
    "create function loud(n int) returns int language plpgsql as $$ begin raise warning 'd%', n; return n; end $$",
  );
  expect(await text("select loud(n) from generate_series(1, 3000) as n")).toBe(lines(3000));
});

test("an error after many rows fails the read, and leaves the connection usable", async () => {
  const { text } = await open();
  await expect(text("select 1 / (300000 - generate_series(1, 300000))")).rejects.toThrow("division by zero");
  expect(await text("select 1")).toBe("1\n");
});

test("a COPY can follow a failure whose last message has only partly come", async () => {
  const { connection, text } = await open({ through: splittingProxy });
  await expect(connection.query("select 1 / 0")).rejects.toThrow("division by zero");
  await expect(text("select 1 / (3 - generate_series(1, 3))")).rejects.toThrow("division by zero");
  expect(await text("select generate_series(1, 3)")).toBe(lines(3));
});

test("statements asked for at once run in turn", async () => {
  const { connection, text } = await open();
  const results = await Promise.all([
    text("select generate_series(1, 200000)"),
    connection.one("select 1 as one"),
    text("select generate_series(1, 3)"),
  ]);
  expect(results).toEqual([lines(200000), { one: 1 }, lines(3)]);
});

test("a reader that stalls holds the server back, and one that leaves frees the connection", async () => {
  const { connection, copy, text } = await open();
  const { pid } = await connection.one("select pg_backend_pid() as pid");
  const other = (await open()).connection;
  const cancel = async () => void (await other.query("select pg_cancel_backend($1)", [pid]));
  const blocked = "select from pg_stat_activity where pid = $1 and wait_event = 'ClientWrite'";
  for await (const _ of copy("select repeat('x', 10000), generate_series(1, 1e15)", cancel)) {
    await expect.poll(() => other.query(blocked, [pid]), { timeout: 30_000 }).toHaveLength(1);
    break;
  }
  expect(await text("select 1")).toBe("1\n");
});

test("a connection that is cut during the read fails it", async () => {
  const stop = new AbortController();
  const { copy } = await open({ signal: stop.signal });
  const read = async () => {
    for await (const _ of copy(ENDLESS)) stop.abort();
  };
  await expect(read()).rejects.toMatchObject({ code: "ABORTED" });
});
