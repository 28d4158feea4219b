import { existsSync, readFileSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { type ConnectionOptions, createSecureContext } from "node:tls";
import type { ClientConfig } from "pg";
import { parse } from "pg-connection-string";
import { messageOf, Pg2DeltaError } from "../errors.js";

/** A server as libpq would understand the URL and the PG* variables. */
export interface Address {
  /** For messages; holds no password. */
  label: string;
  /** What to try, in order: `prefer` and `allow` give two. */
  attempts: ClientConfig[];
}

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
/** A password may hold a question mark too. */
const QUERY = /\?(?=[^@]*$|[\w%]+=)(.*)/s;
const SOCKET_FOLDERS = ["/var/run/postgresql", "/tmp"];

export function resolveAddress(url: string | undefined): Address {
  const given = parseUrl(url);
  const setting = (key: string, variable?: string): string | undefined =>
    given[key] || (variable && process.env[variable]) || undefined;

  const port = wholeNumber("port", setting("port", "PGPORT") ?? "5432");
  const socketFolder = (): string | undefined => SOCKET_FOLDERS.find((it) => existsSync(join(it, `.s.PGSQL.${port}`)));
  const host = setting("host", "PGHOST") ?? socketFolder() ?? "localhost";
  if (host.includes(",") && !host.startsWith("/")) {
    throw new Pg2DeltaError("CONFIG_INVALID", "the database's address names several hosts", {
      remedy: "Name the primary alone, since the slot lives there.",
    });
  }
  const user = setting("user", "PGUSER") ?? userInfo().username;
  const database = given.dbname || setting("database", "PGDATABASE") || user;
  const base: ClientConfig = {
    host,
    port,
    user,
    database,
    password: setting("password", "PGPASSWORD") ?? (() => passwordFromFile({ host, port, user, database })),
    options: setting("options", "PGOPTIONS"),
    application_name: setting("application_name", "PGAPPNAME") ?? "pg2delta",
    connectionTimeoutMillis:
      1000 * wholeNumber("connect_timeout", setting("connect_timeout", "PGCONNECT_TIMEOUT") ?? "10"),
    enableChannelBinding: setting("channel_binding", "PGCHANNELBINDING") === "require",
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  };
  const choices = host.startsWith("/") ? [false] : tlsChoices(setting, host);
  return { label: `${user}@${host}:${port}/${database}`, attempts: choices.map((ssl) => ({ ...base, ssl })) };
}

/** The URL as it may be written to a file. */
export function withoutPassword(url: string): string {
  const [location, query] = url.split(QUERY);
  const isSecret = (setting: string): boolean => /password$/i.test([...new URLSearchParams(setting).keys()].join());
  const kept = query?.split("&").filter((setting) => !isSecret(setting)) ?? [];
  return location.replace(/^(\w+:\/\/[^:/]*):.*@/s, "$1@") + (kept.length > 0 ? `?${kept.join("&")}` : "");
}

function parseUrl(url: string | undefined): Record<string, string | undefined> {
  if (url === undefined) return {};
  try {
    if (!/^postgres(ql)?:\/\//.test(url)) throw new Error("another scheme");
    // The query is read apart, because the library gives `sslmode` other meanings than libpq does.
    const [location, query] = url.split(QUERY);
    return {
      ...(parse(location) as object),
      ...Object.fromEntries(new URLSearchParams(query?.replaceAll("+", "%2B"))),
    };
  } catch {
    throw new Pg2DeltaError("CONFIG_INVALID", "the database's URL is not valid", {
      remedy: "Write postgresql://user@host:5432/database, and percent-encode any of / ? # @ % in a password.",
    });
  }
}

function wholeNumber(name: string, text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  // The value is not shown: in a URL that was split wrongly it may be part of the password.
  throw new Pg2DeltaError("CONFIG_INVALID", `the database's ${name} is not valid`, {
    remedy: "Give a whole number below 65536, in the URL or in its PG* variable.",
  });
}

function tlsChoices(
  setting: (key: string, variable?: string) => string | undefined,
  host: string,
): (ConnectionOptions | false)[] {
  const root = setting("sslrootcert", "PGSSLROOTCERT");
  const mode = setting("sslmode", "PGSSLMODE") ?? (root === "system" ? "verify-full" : "prefer");
  if (!SSL_MODES.includes(mode)) {
    throw new Pg2DeltaError("CONFIG_INVALID", `sslmode "${mode}" is unknown`, {
      remedy: `Use one of ${SSL_MODES.join(", ")}.`,
    });
  }
  if (mode === "disable") return [false];

  const ca = root === "system" ? undefined : pem(root, "root.crt");
  const tls: ConnectionOptions = {
    host,
    ca,
    cert: pem(setting("sslcert", "PGSSLCERT"), "postgresql.crt"),
    key: pem(setting("sslkey", "PGSSLKEY"), "postgresql.key"),
    passphrase: setting("sslpassword"),
    crl: pem(setting("sslcrl", "PGSSLCRL"), "root.crl"),
    // As in libpq, a CA file turns `require` into `verify-ca`.
    rejectUnauthorized: mode.startsWith("verify") || (mode === "require" && ca !== undefined),
  };
  if (tls.key) assertUsableKey(tls);
  // Without a CA of the user's own, anyone can get a valid certificate: only the name tells.
  if (mode !== "verify-full" && ca) tls.checkServerIdentity = () => undefined;
  if (mode === "allow") return [false, tls];
  return mode === "prefer" ? [tls, false] : [tls];
}

function assertUsableKey({ cert, key, passphrase }: ConnectionOptions): void {
  try {
    createSecureContext({ cert, key, passphrase });
  } catch (cause) {
    throw new Pg2DeltaError("CONFIG_INVALID", `cannot use the TLS client key: ${messageOf(cause)}`, {
      remedy: "Check that sslkey is the PEM key of sslcert; if it is encrypted, give sslpassword.",
      cause,
    });
  }
}

function pem(path: string | undefined, defaultName: string): Buffer | undefined {
  const file = path ?? join(homedir(), ".postgresql", defaultName);
  if (!path && !existsSync(file)) return undefined;
  try {
    return readFileSync(file);
  } catch (cause) {
    throw new Pg2DeltaError("CONFIG_INVALID", `cannot read the TLS file ${file}: ${messageOf(cause)}`, {
      remedy: "Correct sslrootcert, sslcrl, sslcert or sslkey in the URL.",
      cause,
    });
  }
}

async function passwordFromFile(target: {
  host: string;
  port: number;
  user: string;
  database: string;
}): Promise<string> {
  const { default: pgpass } = await import("pgpass");
  const find = (host: string): Promise<string | undefined> => new Promise((done) => pgpass({ ...target, host }, done));
  const password = (await find(target.host)) ?? (target.host.startsWith("/") ? await find("localhost") : undefined);
  if (password !== undefined) return password;
  throw new Pg2DeltaError("PERMISSION_DENIED", `Postgres asks for the password of ${target.user}, and none is given`, {
    remedy: "Put it in the URL, in PGPASSWORD, or in ~/.pgpass (mode 0600).",
  });
}
