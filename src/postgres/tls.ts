/** libpq's TLS parameters, as Node's options. https://www.postgresql.org/docs/current/libpq-ssl.html */
import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { type ConnectionOptions, createSecureContext, type SecureVersion } from "node:tls";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { choice, type Parameters, refusal, unsupported } from "./parameters.js";

const VERSIONS: SecureVersion[] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/** What to try, in order; false is a connection without TLS. */
export function tlsChoices(parameters: Parameters, host: string): (ConnectionOptions | false)[] {
  const mode = sslMode(parameters);
  // As in libpq, a socket has no TLS, whatever the mode.
  if (mode === "disable" || host.startsWith("/")) return [false];

  const ca = parameters.sslrootcert === "system" ? undefined : pem(parameters.sslrootcert, "root.crt");
  // As in libpq, a CA file turns `require` into `verify-ca`.
  const verifies = mode.startsWith("verify") || (mode === "require" && ca !== undefined);
  if (verifies && parameters.sslcrldir)
    throw unsupported("sslcrldir", "a folder of revocation lists", "Name one file with sslcrl.");
  const tls: ConnectionOptions = {
    host,
    servername: isIP(host) ? undefined : host,
    ca,
    crl: pem(parameters.sslcrl, "root.crl"),
    rejectUnauthorized: verifies,
    minVersion: version(parameters, "ssl_min_protocol_version"),
    maxVersion: version(parameters, "ssl_max_protocol_version"),
    ...clientCertificate(parameters),
  };
  // Without a CA of the user's own, anyone can get a valid certificate: only the name tells.
  if (mode !== "verify-full" && ca) tls.checkServerIdentity = () => undefined;
  if (mode === "allow") return [false, tls];
  return mode === "prefer" ? [tls, false] : [tls];
}

function sslMode(parameters: Parameters): string {
  const system = parameters.sslrootcert === "system";
  const given = choice(parameters, "sslmode", ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]);
  const mode = given ?? (system ? "verify-full" : "prefer");
  if (system && mode !== "verify-full") {
    throw refusal(
      `sslmode=${mode} is too weak for sslrootcert=system, whose authorities sign certificates for anyone`,
      "Use sslmode=verify-full, or name the server's own CA file with sslrootcert.",
    );
  }
  const direct = choice(parameters, "sslnegotiation", ["postgres", "direct"]) === "direct";
  if (direct && !/^(require|verify)/.test(mode)) {
    throw refusal(`sslmode=${mode} is too weak for sslnegotiation=direct`, "Use sslmode=require or verify-full.");
  }
  if (choice(parameters, "sslcertmode", ["disable", "allow", "require"]) === "require") {
    throw unsupported("sslcertmode", "sslcertmode=require", "A client certificate is sent whenever the server asks.");
  }
  return mode;
}

function version(parameters: Parameters, name: `ssl_${"min" | "max"}_protocol_version`): SecureVersion | undefined {
  const written = VERSIONS.find((each) => each.toLowerCase() === parameters[name]?.toLowerCase());
  return written ?? choice(parameters, name, VERSIONS);
}

function clientCertificate({ sslcertmode, sslcert, sslkey, sslpassword }: Parameters): ConnectionOptions {
  if (sslcertmode === "disable") return {};
  const certificate = {
    cert: pem(sslcert, "postgresql.crt"),
    key: pem(sslkey, "postgresql.key"),
    passphrase: sslpassword,
  };
  if (certificate.key) assertUsableKey(certificate);
  return certificate;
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
