import { type ErrorCode, messageOf } from "../../errors.js";
import { isTransient } from "../backoff.js";
import type { Explanation } from "../bucket.js";

const CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to valid credentials.";
const RIGHTS = "Check the credentials, and grant them s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject.";
const REMEDIES: Record<string, string> = {
  NoSuchBucket: "Create the bucket, or correct its name.",
  CredentialsProviderError: CREDENTIALS,
  InvalidAccessKeyId: CREDENTIALS,
  SignatureDoesNotMatch: CREDENTIALS,
  ExpiredToken: "Renew the credentials.",
  RequestTimeTooSkewed: "Set this machine's clock.",
  AuthorizationHeaderMalformed: "Set s3.region, or AWS_REGION, to the bucket's region.",
};

/** The answers that no retry can change. */
const PERMANENT: Record<string, ErrorCode> = {
  NoSuchBucket: "CONFIG_INVALID",
  AuthorizationHeaderMalformed: "CONFIG_INVALID",
  InvalidAccessKeyId: "PERMISSION_DENIED",
  SignatureDoesNotMatch: "PERMISSION_DENIED",
  AccessDenied: "PERMISSION_DENIED",
};

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

export function explain(error: unknown): Explanation {
  const status = statusOf(error);
  const { name, $metadata } = error as Error & { $metadata?: { clockSkewCorrected?: boolean } };
  // 409: another write of this key is under way, and may yet fail.
  const passes = status === 409 || name === "RequestTimeout" || Boolean($metadata?.clockSkewCorrected);
  return {
    code: PERMANENT[name] ?? "STORAGE_ERROR",
    reason: messageOf(error) + (status ? ` (HTTP ${status})` : ""),
    remedy: REMEDIES[name] ?? (status === 403 ? RIGHTS : "Check the network and s3.endpoint, then run again."),
    status,
    transient: passes || (isTransient(status) && !name.endsWith("ProviderError")),
  };
}
