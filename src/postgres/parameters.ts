/**
 * Connection parameters, from a URL and the PG* variables. Each is honoured, known to be harmless, or refused: one
 * that was dropped in silence could be a demand for security.
 * https://www.postgresql.org/docs/current/libpq-connect.html#LIBPQ-PARAMKEYWORDS
 */
import { parse } from "pg-connection-string";
import { Pg2DeltaError } from "../errors.js";
import { nearest } from "../unknown-name.js";

/** Each with the variable that stands in for it, if there is one. */
const VARIABLES = {
  host: "PGHOST",
  hostaddr: "PGHOSTADDR",
  port: "PGPORT",
  dbname: "PGDATABASE",
  user: "PGUSER",
  password: "PGPASSWORD",
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  fallback_application_name: "",
  connect_timeout: "PGCONNECT_TIMEOUT",
  channel_binding: "PGCHANNELBINDING",
  require_auth: "PGREQUIREAUTH",
  requirepeer: "PGREQUIREPEER",
  sslmode: "PGSSLMODE",
  sslnegotiation: "PGSSLNEGOTIATION",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslcertmode: "PGSSLCERTMODE",
  sslkey: "PGSSLKEY",
  sslpassword: "",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  gssencmode: "PGGSSENCMODE",
  min_protocol_version: "PGMINPROTOCOLVERSION",
  service: "PGSERVICE",
  target_session_attrs: "PGTARGETSESSIONATTRS",
} as const;

/** These tune the transport, or serve a way of logging in that then fails by itself. None protects anything. */
const IGNORED = `
  client_encoding keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout load_balance_hosts
  sslcompression sslsni sslkeylogfile max_protocol_version replication passfile krbsrvname gsslib gssdelegation
  scram_client_key scram_server_key oauth_issuer oauth_client_id oauth_client_secret oauth_scope`
  .trim()
  .split(/\s+/);

/** A password may hold a question mark too. */
const QUERY = /\?(?=[^@]*$|[\w%]+=)(.*)/s;

export type Parameter = keyof typeof VARIABLES;

export type Parameters = Partial<Record<Parameter, string>>;

export function readParameters(url: string | undefined): Parameters {
  const given = url === undefined ? {} : parseUrl(url);
  const parameters: Parameters = {};
  for (const [name, variable] of Object.entries(VARIABLES) as [Parameter, string][]) {
    // An empty sslmode is most often a variable that was not set, and is refused later.
    const isMode = name === "sslmode" || name === "channel_binding";
    parameters[name] = isMode
      ? (given[name] ?? (process.env[variable] || undefined))
      : given[name] || process.env[variable] || undefined;
  }
  if (process.env.PGREQUIRESSL?.startsWith("1")) parameters.sslmode ??= "require";
  return parameters;
}

/** The parameter's value, which must be one of `choices`. */
export function choice<const Choice extends string>(
  parameters: Parameters,
  name: Parameter,
  choices: Choice[],
): Choice | undefined {
  const value = parameters[name] as Choice | undefined;
  if (value === undefined || choices.includes(value)) return value;
  throw refusal(`${name} "${value}" is unknown`, `Use one of ${choices.join(", ")}.`);
}

export function unsupported(name: Parameter, what: string, advice: string): Pg2DeltaError {
  return refusal(`${what} is not supported`, `Take ${name} out of the URL, or unset ${VARIABLES[name]}. ${advice}`);
}

export function refusal(message: string, remedy: string, cause?: unknown): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", message, { remedy, cause });
}

/** The URL as it may be written to a file. */
export function withoutPassword(url: string): string {
  const [location, query] = url.split(QUERY);
  const isSecret = (setting: string): boolean => /password$/i.test([...new URLSearchParams(setting).keys()].join());
  const kept = query?.split("&").filter((setting) => !isSecret(setting)) ?? [];
  return location.replace(/^(\w+:\/\/[^:/]*):.*@/s, "$1@") + (kept.length > 0 ? `?${kept.join("&")}` : "");
}

function parseUrl(url: string): Parameters {
  const [location, query = ""] = url.split(QUERY);
  let parameters: Parameters;
  let pairs: string[][];
  try {
    const [, authority, path = ""] = /^(postgres(?:ql)?:\/\/[^/]*)(?:\/(.*))?$/s.exec(location) as string[];
    // The library reads the path and the query otherwise than libpq does, so it gets neither.
    const { host, port, user, password } = parse(`${authority}/`) as Parameters;
    parameters = { host, port, user, password, dbname: decodeURIComponent(path) };
    pairs = query
      .split("&")
      .filter(Boolean)
      .map((pair) => pair.split(/=(.*)/s, 2).map(decodeURIComponent));
  } catch {
    throw refusal(
      "the database's URL is not valid",
      "Write postgresql://user@host:5432/database, and percent-encode any of / ? # @ % in a name or a password.",
    );
  }
  for (const [name, value] of pairs) {
    // In a URL that was split wrongly, the name may be part of the password.
    if (value === undefined) throw unknownParameter(query.includes("@") ? undefined : name, "has no value");
    if (name === "ssl" && value === "true") parameters.sslmode = "require";
    else if (name === "requiressl") parameters.sslmode = value.startsWith("1") ? "require" : "prefer";
    else if (name === "database") parameters.dbname = value;
    else if (Object.hasOwn(VARIABLES, name)) parameters[name as Parameter] = value;
    else if (!IGNORED.includes(name)) throw unknownParameter(query.includes("@") ? undefined : name, "is unknown");
  }
  return parameters;
}

function unknownParameter(name: string | undefined, problem: string): Pg2DeltaError {
  const near = name === "ssl" ? "sslmode" : name && nearest(name, Object.keys(VARIABLES));
  return refusal(
    `${name ? `the parameter "${name}"` : "a parameter"} in the database's URL ${problem}`,
    near && near !== name
      ? `Did you mean ${near}?`
      : "Correct it or take it out; the URL takes the parameters that psql does.",
  );
}
