import { existsSync } from "node:fs";
import { isIP } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import type { ClientConfig } from "pg";
import { Pg2DeltaError } from "../errors.js";
import { type AuthenticationDemand, authenticationDemand } from "./authentication.js";
import { choice, type Parameters, readParameters, refusal, unsupported } from "./parameters.js";
import type { PasswordCommand } from "./password-command.js";
import { tlsChoices } from "./tls.js";

/** Where to connect, and how to log in. Without a URL, the PG* variables apply. */
export interface Login {
  url?: string;
  password_command?: Pick<PasswordCommand, "command" | "folder">;
}

/** One way to reach the server. */
export interface Target extends ClientConfig {
  demand: AuthenticationDemand;
  /** Its output replaces `password`. */
  passwordCommand?: PasswordCommand;
}

/** A server as libpq would understand the URL and the PG* variables. */
export interface Address {
  /** For messages; holds no password. */
  label: string;
  /** What to try, in order: `prefer` and `allow` give two. */
  attempts: Target[];
}

const SOCKET_FOLDERS = ["/var/run/postgresql", "/tmp"];

export function resolveAddress({ url, password_command }: Login): Address {
  const parameters = readParameters(url);
  const { hostaddr } = parameters;
  const port = wholeNumber("port", parameters.port ?? "5432");
  const socketFolder = (): string | undefined => SOCKET_FOLDERS.find((it) => existsSync(join(it, `.s.PGSQL.${port}`)));
  // With `hostaddr`, `host` is only the name that the certificate and the password file know.
  const name = hostaddr && parameters.host?.startsWith("/") ? hostaddr : parameters.host;
  const host = name ?? hostaddr ?? socketFolder() ?? "localhost";
  if (host.includes(",") && !host.startsWith("/")) {
    throw refusal("the database's address names several hosts", "Name the primary alone, since the slot lives there.");
  }
  if (hostaddr && !isIP(hostaddr)) throw refusal("hostaddr is not an IP address", "Give a host's name as host.");
  refuseUnsupported(parameters, host);

  const user = parameters.user ?? userInfo().username;
  const database = parameters.dbname ?? user;
  const demand = authenticationDemand(parameters);
  const timeoutMs = 1000 * wholeNumber("connect_timeout", parameters.connect_timeout ?? "10");
  const variables = { PGHOST: host, PGPORT: String(port), PGUSER: user, PGDATABASE: database };
  const base = {
    host: hostaddr ?? host,
    port,
    user,
    database,
    password: parameters.password ?? (() => passwordFromFile({ host, port, user, database })),
    passwordCommand: password_command && { ...password_command, variables, timeoutMs },
    options: parameters.options,
    application_name: parameters.application_name ?? parameters.fallback_application_name ?? "pg2delta",
    connectionTimeoutMillis: timeoutMs,
    enableChannelBinding: demand.channelBinding,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    demand,
  };
  const attempts = tlsChoices(parameters, host).map((ssl) => ({
    ...base,
    ssl,
    sslnegotiation: ssl && parameters.sslnegotiation === "direct" ? ("direct" as const) : ("postgres" as const),
  }));
  return { label: `${user}@${host}:${port}/${database}`, attempts };
}

/** What psql would insist on, and the driver cannot do. */
function refuseUnsupported(parameters: Parameters, host: string): void {
  if (parameters.service) {
    throw unsupported("service", "a connection service file", "Write the service's parameters in the URL.");
  }
  if (choice(parameters, "gssencmode", ["disable", "prefer", "require"]) === "require") {
    throw unsupported("gssencmode", "GSSAPI encryption", "Use sslmode=verify-full.");
  }
  if (parameters.requirepeer && host.startsWith("/")) {
    throw unsupported("requirepeer", "checking who owns the socket", "Or connect by TLS, with sslmode=verify-full.");
  }
  if ((parameters.min_protocol_version ?? "3.0") !== "3.0") {
    throw unsupported("min_protocol_version", "a protocol newer than 3.0", "Every server speaks 3.0.");
  }
  const kinds = ["any", "read-write", "primary", "prefer-standby", "read-only", "standby"];
  if (/^(read-only|standby)$/.test(choice(parameters, "target_session_attrs", kinds) ?? "")) {
    throw unsupported("target_session_attrs", "a read-only server as the source", "The slot lives on the primary.");
  }
}

function wholeNumber(name: string, text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  // The value is not shown: in a URL that was split wrongly it may be part of the password.
  throw new Pg2DeltaError("CONFIG_INVALID", `the database's ${name} is not valid`, {
    remedy: "Give a whole number below 65536, in the URL or in its PG* variable.",
  });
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
    remedy: "Put it in the URL, in PGPASSWORD, or in ~/.pgpass (mode 0600); or set source.password_command.",
  });
}
