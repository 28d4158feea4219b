/**
 * `require_auth` and `channel_binding=require`: the server must prove itself in the way that the user demands. The
 * driver knows neither demand, so its exchange with the server is watched from outside.
 * https://www.postgresql.org/docs/current/libpq-connect.html#LIBPQ-CONNECT-REQUIRE-AUTH
 */
import type { EventEmitter } from "node:events";
import { Pg2DeltaError } from "../errors.js";
import { choice, type Parameters, refusal } from "./parameters.js";

const METHODS = ["password", "md5", "gss", "sspi", "scram-sha-256", "oauth", "none"];

export interface AuthenticationDemand {
  /** `require_auth` as it was written. */
  written: string | undefined;
  allowed: string[];
  channelBinding: boolean;
}

export function authenticationDemand(parameters: Parameters): AuthenticationDemand {
  const written = parameters.require_auth;
  const channelBinding = choice(parameters, "channel_binding", ["disable", "prefer", "require"]) === "require";
  if (written === undefined) return { written, allowed: METHODS, channelBinding };
  const items = written.split(",");
  const negated = written.startsWith("!");
  const named = items.map((item) => item.replace(/^!/, ""));
  if (named.some((name) => !METHODS.includes(name)) || items.some((item) => item.startsWith("!") !== negated)) {
    throw refusal(
      `require_auth "${written}" is not valid`,
      `List methods among ${METHODS.join(", ")}: either all with a ! before them, or none.`,
    );
  }
  return { written, allowed: METHODS.filter((method) => named.includes(method) !== negated), channelBinding };
}

/**
 * Call it before connecting. `refuse` is called as soon as the server asks for a method that is not allowed, and must
 * cut the connection before the password is sent. Call the result once connected, before any statement.
 */
export function watchAuthentication(
  protocol: EventEmitter,
  demand: AuthenticationDemand,
  { label, encrypted }: { label: string; encrypted: boolean },
  refuse: (error: Pg2DeltaError) => void,
): () => void {
  const judge = (method: string, bound = false): void => {
    const what = method === "none" ? "accepted the login with no authentication" : `asks for ${method} authentication`;
    const fail = (problem: string, remedy: string): void =>
      refuse(new Pg2DeltaError("PERMISSION_DENIED", `Postgres at ${label} ${what}, ${problem}`, { remedy }));
    if (!demand.allowed.includes(method)) {
      fail(`but require_auth is ${demand.written}`, "Check that this is the right server, and its pg_hba.conf.");
    } else if (demand.channelBinding && !bound) {
      fail(
        "without the channel binding that channel_binding=require demands",
        "Channel binding needs TLS and scram-sha-256. Check that this is the right server, and its pg_hba.conf.",
      );
    }
  };
  let completed = false;
  const asked = (method: string) => (): void => {
    judge(method);
    completed = true;
  };
  protocol
    .on("authenticationCleartextPassword", asked("password"))
    .on("authenticationMD5Password", asked("md5"))
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) =>
      judge("scram-sha-256", encrypted && mechanisms.includes("SCRAM-SHA-256-PLUS")),
    )
    // Only this message proves that the server knows the password; the driver checks its signature.
    .on("authenticationSASLFinal", () => {
      completed = true;
    });
  return () => void (completed || judge("none"));
}
