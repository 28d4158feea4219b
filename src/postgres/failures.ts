import pg from "pg";
import { asPg2DeltaError, type ErrorCode, messageOf, Pg2DeltaError } from "../errors.js";
import { inStatement } from "./sql.js";

/** The error that the server sent, if that is what caused this one. */
export function serverError(error: unknown): pg.DatabaseError | undefined {
  if (error instanceof pg.DatabaseError) return error;
  return error instanceof Error ? serverError(error.cause) : undefined;
}

/** The five-character SQLSTATE behind an error. */
export function sqlState(error: unknown): string | undefined {
  return serverError(error)?.code;
}

/** A standby cancels a reader that holds up its replay. Our transactions meet these codes in no other way. */
export function isRecoveryConflict(error: unknown): boolean {
  return /^(40001|40P01)$/.test(sqlState(error) ?? "");
}

/** By SQLSTATE or its class; the first match wins. */
const STATEMENT_FAILURES: [RegExp, ErrorCode, string][] = [
  [/^(08|57P)/, "CONNECTION_FAILED", "Check that the server is up, then run again."],
  [/^40001/, "GAVE_WAY", "On the standby, turn hot_standby_feedback on or raise max_standby_streaming_delay."],
  [/^42501/, "PERMISSION_DENIED", "Grant that right to the role; docs/postgres.md lists the grants."],
  [/^55P03/, "BUSY", "Another session holds a lock. Run again when it ends, or raise source.lock_timeout."],
  [/^(42|3F|0A|25006)/, "QUERY_INVALID", "Correct the SQL or the name in the configuration."],
  [/^22(021|P05)/, "INVALID_VALUE", "Correct the text that is not valid in its encoding, or select it as bytea."],
  [/^2[12]/, "INVALID_VALUE", "Correct that value in the source, or make the SQL accept it."],
];

export function statementFailure(cause: unknown, label: string): Pg2DeltaError {
  if (cause instanceof Pg2DeltaError) return cause;
  if (!(cause instanceof pg.DatabaseError)) {
    return new Pg2DeltaError("CONNECTION_FAILED", `lost the connection to ${label}: ${messageOf(cause)}`, {
      remedy: "Check that the server is up, then run again.",
      cause,
    });
  }
  const [, code, advice] = STATEMENT_FAILURES.find(([states]) => states.test(cause.code ?? "")) ?? [];
  const remedy = /row-level security/.test(cause.message)
    ? "Policies would hide rows from the lake. Connect as the table's owner, or run: alter role <role> bypassrls"
    : (cause.hint ?? advice ?? "Run again; the server's log may say more.");
  return new Pg2DeltaError(code ?? "DATABASE_ERROR", cause.message, { remedy, cause, sensitive: mayQuoteRow(cause) });
}

/** Any function can put a value in its error, under any SQLSTATE. So only errors known to have none are cleared. */
function mayQuoteRow({ code = "", position, where, routine }: pg.DatabaseError): boolean {
  if (/^(42|3F|0A)/.test(code) && position !== undefined) return false;
  if (routine === "exec_stmt_raise" || (code === "42501" && where !== undefined)) return true;
  return !/^(08|25|28|40|42501|53|55|57)/.test(code);
}

const FAULTS: Partial<Record<ErrorCode, string>> = {
  DUPLICATE_KEY: "a key is not unique",
  NULL_KEY: "a key is null",
  INVALID_VALUE: "a value is invalid",
  INTERNAL: "an unexpected error",
};

/** What may be stored of an error: its message, or only its kind if that may quote a row. */
export function storableMessage(error: unknown): string {
  const { code, message, sensitive } = asPg2DeltaError(error);
  if (!sensitive) return message;
  const state = sqlState(error);
  return `${FAULTS[code] ?? "a statement failed"} (${state ? `SQLSTATE ${state}` : code})`;
}

export function connectionFailure(
  cause: unknown,
  { user = "", database = "", passwordCommand }: pg.ClientConfig & { passwordCommand?: unknown },
  label: string,
): Pg2DeltaError {
  if (cause instanceof Pg2DeltaError) return cause;
  const message = `cannot connect to Postgres at ${label}: ${messageOf(cause)}`;
  const failure = (code: ErrorCode, remedy: string): Pg2DeltaError =>
    new Pg2DeltaError(code, message, { remedy, cause });
  const state = sqlState(cause) ?? "";
  if (state === "42501") {
    return failure(
      "PERMISSION_DENIED",
      `Run: grant connect on database ${inStatement(database)} to ${inStatement(user)}`,
    );
  }
  const password = passwordCommand ? "what source.password_command prints" : "its password";
  if (state.startsWith("28")) return failure("PERMISSION_DENIED", `Check the user, ${password} and pg_hba.conf.`);
  if (state === "3D000") return failure("CONFIG_INVALID", "Correct the database's name in the URL.");
  if (state === "53300")
    return failure("CONNECTION_FAILED", "Run again, or raise the connection limit; a run needs two.");
  if (state === "57P03") return failure("CONNECTION_FAILED", "Run again when the server has started.");
  if (/no protocols available|alert protocol version/.test(message)) {
    return failure("CONFIG_INVALID", "Check ssl_min_protocol_version and ssl_max_protocol_version.");
  }
  if (/certificate|support SSL/i.test(message)) {
    return failure("CONFIG_INVALID", "Check sslmode, and name the server's CA file with sslrootcert.");
  }
  return failure("CONNECTION_FAILED", "Start the server, or correct its host and port in the URL.");
}
