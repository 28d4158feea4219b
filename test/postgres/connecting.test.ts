import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, chownSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import { withConnection } from "../../src/postgres/connection.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { tempFolder } from "../support/fixtures.js";
import { startRelay } from "../support/relay.js";

const PASSWORD = "p@ss:w/rd?#%+ é";

describe.skipIf(!hasPostgresPrograms)("connecting as libpq does", () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  const file = (name) => join(cluster.home, name);
  const url = (user, query = "") => `postgresql://${user}@127.0.0.1:${cluster.port}/postgres?${query}`;
  const session = (address) =>
    withConnection(address, {}, (connection) =>
      connection.one(
        "select current_user as role, ssl, inet_client_addr() is null as socket from pg_stat_ssl where pid = pg_backend_pid()",
      ),
    );
  const refusal = (address) =>
    session(address).then(
      () => expect.unreachable("it connected"),
      (error) => error,
    );

  /** Self-signed, so that each is its own CA. */
  function certificate(name, subject) {
    const output = ["-keyout", file(`${name}.key`), "-out", file(`${name}.crt`)];
    const request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split(" ");
    execFileSync("openssl", [...request, "-subj", `/CN=${subject}`, ...output], { stdio: "pipe" });
    chmodSync(file(`${name}.key`), 0o600);
    if (cluster.owner.uid === undefined) return;
    for (const kind of ["key", "crt"]) chownSync(file(`${name}.${kind}`), cluster.owner.uid, cluster.owner.gid);
  }

  beforeAll(async () => {
    cluster = await startCluster();
    certificate("server", "localhost");
    certificate("stranger", "localhost");
    certificate("client", "by_cert");
    await withConnection(url("postgres"), {}, async (admin) => {
      await admin.query(`
        create role tls_only login; create role plain_only login; create role by_cert login;
        set password_encryption = md5; create role by_md5 login password 'x'; reset password_encryption;
        create role in_clear login password 'x'; create role crowded login connection limit 0; create role by_password login password '${PASSWORD}'`);
      const settings = {
        ssl: "on",
        ssl_cert_file: file("server.crt"),
        ssl_key_file: file("server.key"),
        ssl_ca_file: file("client.crt"),
      };
      for (const [name, value] of Object.entries(settings)) await admin.query(`alter system set ${name} = '${value}'`);
    });
    const rules = [
      "local all by_password scram-sha-256",
      "local all postgres trust",
      "host all by_password 127.0.0.1/32 scram-sha-256",
      "host all by_md5 127.0.0.1/32 md5",
      "host all in_clear 127.0.0.1/32 password",
      "hostssl all by_cert 127.0.0.1/32 cert",
      "hostssl all tls_only 127.0.0.1/32 trust",
      "hostnossl all plain_only 127.0.0.1/32 trust",
      "host all postgres,crowded 127.0.0.1/32 trust",
    ];
    writeFileSync(join(cluster.data, "pg_hba.conf"), `${rules.join("\n")}\n`);
    await cluster.halt();
    await cluster.start();
  });
  afterAll(() => cluster?.stop());
  // The developer's own ~/.pgpass and ~/.postgresql stay out of it.
  beforeEach(() => void vi.stubEnv("HOME", tempFolder()));
  afterEach(() => void vi.unstubAllEnvs());

  it.each([
    ["postgres", "", true],
    ["postgres", "sslmode=disable", false],
    ["postgres", "sslmode=allow", false],
    ["postgres", "sslmode=require", true],
    ["tls_only", "sslmode=allow", true],
    ["plain_only", "sslmode=prefer", false],
  ])("as %s with %j, TLS is %s", async (role, query, ssl) => {
    expect(await session(url(role, query))).toMatchObject({ role, ssl });
  });

  it("checks the certificate against the CA file, and its name under verify-full", async () => {
    const [ours, theirs] = ["server", "stranger"].map((name) => `sslrootcert=${file(`${name}.crt`)}`);
    expect((await session(url("postgres", `sslmode=verify-ca&${ours}`))).ssl).toBe(true);
    expect((await session(url("postgres", `sslmode=verify-full&${ours}&host=localhost`))).ssl).toBe(true);
    for (const query of [
      `verify-full&${ours}`,
      `verify-ca&${theirs}`,
      `require&${theirs}`,
      "verify-full&host=localhost",
    ]) {
      expect(await refusal(url("postgres", `sslmode=${query}`))).toMatchObject({
        exitCode: 2,
        remedy: expect.stringMatching("sslrootcert"),
      });
    }
  });

  it("presents a client certificate, whose key may be encrypted", async () => {
    execFileSync("openssl", [
      "pkey",
      "-in",
      file("client.key"),
      "-aes128",
      "-passout",
      "pass:hush",
      "-out",
      file("locked.key"),
    ]);
    const withKey = (key) => url("by_cert", `sslmode=require&sslcert=${file("client.crt")}&sslkey=${file(key)}`);
    expect((await session(withKey("client.key"))).role).toBe("by_cert");
    expect((await session(`${withKey("locked.key")}&sslpassword=hush`)).role).toBe("by_cert");
    expect(await refusal(withKey("locked.key"))).toMatchObject({
      exitCode: 2,
      remedy: expect.stringMatching("sslpassword"),
    });
    expect((await refusal(url("by_cert"))).code).toBe("PERMISSION_DENIED");
  });

  it("uses a socket, named in the URL or by the PG* variables", async () => {
    const { home, port } = cluster;
    const variables = { PGHOST: home, PGPORT: String(port), PGUSER: "postgres" };
    expect((await session(`postgresql://postgres@${encodeURIComponent(home)}:${port}/postgres`)).socket).toBe(true);
    expect(
      (await session(`postgresql:///postgres?host=${home}&port=${port}&user=postgres&sslmode=require`)).socket,
    ).toBe(true);
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    expect((await session(undefined)).socket).toBe(true);
  });

  it("takes the password from the URL, PGPASSWORD or a private .pgpass", async () => {
    const role = "by_password";
    const encoded = encodeURIComponent(PASSWORD);
    expect(await session(url(`${role}:${encoded}`, "channel_binding=require"))).toMatchObject({ role });
    expect(await session(url(role, `password=${encoded}`))).toMatchObject({ role });

    const pgpass = join(process.env.HOME, ".pgpass");
    const lines = ["127.0.0.1", "localhost"].map(
      (host) => `${host}:${cluster.port}:*:${role}:${PASSWORD.replace(":", "\\:")}\n`,
    );
    expect(await refusal(url(role))).toMatchObject({ exitCode: 2, remedy: expect.stringMatching(".pgpass") });
    writeFileSync(pgpass, lines.join(""), { mode: 0o600 });
    expect(await session(url(role))).toMatchObject({ role });
    expect(await session(url(role, `host=${cluster.home}`))).toMatchObject({ role, socket: true });

    vi.stubEnv("PGPASSWORD", "wrong-hush");
    const error = await refusal(url(role));
    expect([error.code, JSON.stringify(error).includes("hush")]).toEqual(["PERMISSION_DENIED", false]);
    vi.stubEnv("PGPASSWORD", PASSWORD);
    expect(await session(url(role))).toMatchObject({ role });
  });

  const SCRAM = `by_password:${encodeURIComponent(PASSWORD)}`;
  /** A role, a query, variables, and whether psql 18 connects. `plain_only` stands for a server with no TLS. */
  const DEMANDS = [
    ["plain_only", "ssl=true", {}, false],
    ["postgres", "ssl=true", {}, true],
    ["plain_only", "sslmode=require&ssl=true&sslmode=disable", {}, true],
    ["plain_only", "ssl=1", {}, false],
    ["plain_only", "requiressl=1", {}, false],
    ["plain_only", "", { PGREQUIRESSL: "1" }, false],
    ["plain_only", "sslmode=disable", { PGREQUIRESSL: "1" }, true],
    ["postgres", "sslMode=require", {}, false],
    ["postgres", "sslmod=verify-full", {}, false],
    ["postgres", "sslmode", {}, false],
    ["postgres", "sslmode=", {}, false],
    ["postgres", "sslmode=require&sslrootcert=system", {}, false],
    ["postgres", "sslmode=disable", { PGSSLROOTCERT: "system" }, false],
    ["postgres", "sslrootcert=system&host=localhost", {}, false],
    ["postgres", "sslnegotiation=direct", {}, false],
    ["postgres", "sslmode=require&ssl_min_protocol_version=tlsv1.3", {}, true],
    ["postgres", "sslmode=require&ssl_max_protocol_version=TLSv1.1", {}, false],
    ["postgres", "ssl_min_protocol_version=SSLv3", {}, false],
    ["postgres", "sslcertmode=require", {}, false],
    ["postgres", "gssencmode=require", {}, false],
    ["postgres", "gssencmode=disable&keepalives=1&target_session_attrs=read-write", {}, true],
    ["postgres", "target_session_attrs=standby", {}, false],
    ["postgres", "service=nowhere", {}, false],
    ["postgres", "require_auth=scram-sha-256", {}, false],
    ["postgres", "", { PGREQUIREAUTH: "!none" }, false],
    ["postgres", "require_auth=none", {}, true],
    ["postgres", "require_auth=!password", {}, true],
    ["postgres", "require_auth=none,!md5", {}, false],
    ["postgres", "require_auth=scram", {}, false],
    [SCRAM, "require_auth=md5,scram-sha-256", {}, true],
    [SCRAM, "require_auth=none", {}, false],
    ["by_md5:x", "require_auth=md5", {}, true],
    ["by_md5:x", "require_auth=scram-sha-256", {}, false],
    ["in_clear:x", "require_auth=!password", {}, false],
    ["in_clear:x", "require_auth=password", {}, true],
    [SCRAM, "channel_binding=require", {}, true],
    [SCRAM, "channel_binding=require&sslmode=disable", {}, false],
    ["by_md5:x", "channel_binding=require", {}, false],
    ["postgres", "", { PGCHANNELBINDING: "require" }, false],
    ["postgres", "channel_binding=required", {}, false],
  ];

  it.each(DEMANDS)("as %s with %j and %j, connecting is %s, as in psql", async (role, query, variables, connects) => {
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    const address = url(role, query);
    if (connects) await session(address);
    else expect((await refusal(address)).exitCode).toBe(2);
    // Older releases do not know all of these parameters.
    const psql = (...args) => spawnSync(join(cluster.bin, "psql"), ["-Xw", ...args], { encoding: "utf8" });
    if (Number(/\d+/.exec(execFileSync(join(cluster.bin, "postgres"), ["-V"]))) < 18) return;
    expect(psql("-c", "select", address).status === 0).toBe(connects);
  });

  it("sends no password to a server that asks for it in a way that is not allowed", async () => {
    const relay = await startRelay(url("in_clear:top-secret", "sslmode=disable&require_auth=scram-sha-256"));
    let sent = "";
    relay.inspect = (_, bytes) => {
      sent += bytes.toString("latin1");
    };
    expect((await refusal(relay.url)).message).toMatch("asks for password authentication");
    expect([sent.includes("in_clear"), sent.includes("top-secret")]).toEqual([true, false]);
  });

  it("checks the certificate's name against host, and connects to hostaddr", async () => {
    const query = `sslmode=verify-full&sslrootcert=${file("server.crt")}&hostaddr=127.0.0.1`;
    expect((await session(url("postgres", `${query}&host=localhost`))).ssl).toBe(true);
    expect((await refusal(url("postgres", `${query}&host=other.invalid`))).message).toMatch("certificate");
  });

  it("decodes every percent sign of a database's name, once", async () => {
    const name = "a+b/c?d#e %41é";
    await withConnection(url("postgres"), {}, (admin) => admin.query(`create database "${name}"`));
    const address = url("postgres").replace("/postgres?", `/${encodeURIComponent(name)}`);
    expect(await withConnection(address, {}, (it) => it.one("select current_database() as name"))).toEqual({ name });
  });

  it.each([
    ["postgres", "sslMode=require", 2, "Did you mean sslmode"],
    ["postgres", "schema=public", 2, "take it out"],
    ["postgres", "sslmode=sure", 2, "verify-full"],
    ["postgres", "sslrootcert=/no/such.crt", 2, "sslrootcert"],
    ["postgres", "dbname=nowhere", 2, "database's name"],
    ["postgres", "port=54x", 2, "whole number"],
    ["postgres", "connect_timeout=soon", 2, "whole number"],
    ["postgres", "host=127.0.0.1,127.0.0.1", 2, "primary"],
    ["tls_only", "sslmode=disable", 2, "pg_hba.conf"],
    ["crowded", "", 1, "connection limit"],
  ])("as %s with %j, exits %i and tells the remedy", async (role, query, exitCode, remedy) => {
    expect(await refusal(url(role, query))).toMatchObject({ exitCode, remedy: expect.stringMatching(remedy) });
  });
});
