import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/**
 * A loopback relay to the test's database. `inspect(direction, bytes)` sees each piece before it is passed on;
 * if it returns true, the piece is dropped and every open connection is cut.
 */
export async function startRelay(url) {
  const target = new URL(url);
  const sockets = new Set();
  const cut = () => sockets.forEach((socket) => void socket.destroy());
  const relay = { url: "", inspect: (_direction, _bytes) => false };
  const pass = (from, to, direction) => {
    sockets.add(from);
    from.setNoDelay().on("error", () => {});
    from.on("data", (bytes) => (relay.inspect(direction, bytes) ? cut() : to.write(bytes)));
    from.on("close", () => {
      sockets.delete(from);
      to.end();
    });
  };
  const server = createServer((client) => {
    const upstream = connect(Number(target.port), target.hostname);
    pass(client, upstream, "request");
    pass(upstream, client, "response");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    cut();
    server.close();
  });
  relay.url = Object.assign(new URL(url), { port: server.address().port }).href;
  return relay;
}
