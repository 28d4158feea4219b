import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "./cluster.js";

const HEADERS = {
  "X-Trino-User": "test",
  "X-Trino-Catalog": "delta",
  "X-Trino-Schema": "lake",
  "X-Trino-Time-Zone": "UTC",
  "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
};

/** A throw-away Trino on loopback with only its Delta and Iceberg connectors, from the conda environment at `prefix`. */
export async function startTrino(prefix) {
  const server = join(prefix, "opt/trino-server");
  const home = mkdtempSync(join(tmpdir(), "pg2delta-trino-"));
  const port = await freePort();
  const address = `http://127.0.0.1:${port}`;
  for (const folder of ["etc/catalog", "plugin", "metastore", "iceberg"])
    mkdirSync(join(home, folder), { recursive: true });
  for (const plugin of ["plugin/delta-lake", "plugin/iceberg"]) symlinkSync(join(server, plugin), join(home, plugin));
  const configure = (file, settings) =>
    writeFileSync(
      join(home, file),
      Object.entries(settings)
        .map(([name, value]) => `${name}=${value}\n`)
        .join(""),
    );
  configure("etc/config.properties", {
    coordinator: true,
    "node-scheduler.include-coordinator": true,
    "http-server.http.port": port,
    "http-server.log.enabled": false,
    "discovery.uri": address,
    "node.environment": "test",
    "node.id": "one",
    "node.bind-ip": "127.0.0.1",
    "node.internal-address": "127.0.0.1",
    "node.external-address": "127.0.0.1",
    "plugin.dir": join(home, "plugin"),
    "web-ui.enabled": false,
  });
  configure("etc/catalog/delta.properties", {
    "connector.name": "delta_lake",
    "hive.metastore": "file",
    "hive.metastore.catalog.dir": `file://${home}/metastore`,
    "delta.register-table-procedure.enabled": true,
  });
  configure("etc/catalog/iceberg.properties", {
    "connector.name": "iceberg",
    "iceberg.catalog.type": "TESTING_FILE_METASTORE",
    "hive.metastore.catalog.dir": `file://${home}/iceberg`,
    "iceberg.register-table-procedure.enabled": true,
  });
  const java = ["-Xmx1g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"];
  const properties = ["-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-Dconfig=etc/config.properties"];
  const child = spawn(
    join(prefix, "bin/java"),
    [...java, ...properties, "-cp", join(server, "lib/*"), "io.trino.server.TrinoServer"],
    {
      cwd: home,
      env: { AWS_EC2_METADATA_DISABLED: "true", LC_ALL: "C.UTF-8" },
      stdio: ["ignore", "ignore", "pipe"],
    },
  );
  const exited = once(child, "exit");
  let log = "";
  await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log = log.slice(-5000) + text;
      if (log.includes("SERVER STARTED")) resolve(undefined);
    });
    exited.then(() => reject(new Error(`Trino did not start:\n${log}`)), reject);
  });

  /** The rows of a statement, as arrays. */
  async function sql(text) {
    const rows = [];
    for (let request = fetch(`${address}/v1/statement`, { method: "POST", headers: HEADERS, body: text }); ; ) {
      const { data = [], error, nextUri } = await (await request).json();
      // For a few seconds after it starts, the server has not discovered itself.
      if (error?.errorName === "NO_NODES_AVAILABLE") return sleep(200).then(() => sql(text));
      if (error) throw new Error(`${error.message}\nin: ${text}`);
      rows.push(data);
      if (!nextUri) return rows.flat();
      request = fetch(nextUri, { headers: HEADERS });
    }
  }

  async function stop() {
    child.kill("SIGKILL");
    await exited;
    rmSync(home, { recursive: true, force: true });
  }
  return { sql, stop };
}
