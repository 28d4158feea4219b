import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";

/** A loopback webhook. `answer` is the status to give, or "never"; `accepted` holds the bodies that got a 2xx. */
export async function startWebhook() {
  const hook = {
    url: "",
    answer: 204,
    accepted: [],
    requests: [],
    /** What was accepted since the last call, as `state kind`. */
    take: () => hook.accepted.splice(0).flatMap(({ alerts }) => alerts.map(({ state, kind }) => `${state} ${kind}`)),
  };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    hook.requests.push(request);
    if (hook.answer === "never") return;
    if (hook.answer < 300) hook.accepted.push(body);
    response.writeHead(hook.answer, { location: "/elsewhere" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  hook.url = `http://127.0.0.1:${server.address().port}/secret-token`;
  return hook;
}

export function recordingLogger() {
  const [notes, warnings] = [[], []];
  return { notes, warnings, debug() {}, info: (line) => notes.push(line), warn: (line) => warnings.push(line) };
}

/** Moves the calendar, and nothing else, for the rest of the test. */
export function travelTo(time) {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(time), shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
}

export const kinds = ({ alerts }) => alerts.map(({ kind }) => kind);

/** Writes about 3 MB of WAL in a table that no pipeline reads. */
export const NOISE = "create table noise as select g, md5(g::text) from generate_series(1, 30000) as g";

/** An open transaction keeps the slot's `restart_lsn` from passing what follows. */
export async function holdWal(p) {
  const other = await p.session();
  await other.sql("begin; create table held (id int)");
  await p.sql(NOISE);
}
