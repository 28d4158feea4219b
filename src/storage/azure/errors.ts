/** https://learn.microsoft.com/rest/api/storageservices/blob-service-error-codes */
import { messageOf } from "../../errors.js";
import { isTransient } from "../backoff.js";
import type { Explanation } from "../bucket.js";

interface RequestFailure extends Error {
  statusCode?: number;
  details?: { errorCode?: string };
}

const CREDENTIALS =
  "Sign in with `az login` or a managed identity, or set AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING.";
const RIGHTS =
  "Check the credentials and the account's firewall. An identity needs the role Storage Blob Data Contributor, and a signature the permissions racwdl.";

export function statusOf(error: unknown): number | undefined {
  return (error as RequestFailure).statusCode;
}

/** From a header, so that the answer to a HEAD request has one too. */
export function codeOf(error: unknown): string | undefined {
  return (error as RequestFailure).details?.errorCode;
}

export function explain(error: unknown): Explanation {
  const [status, code] = [statusOf(error), codeOf(error)];
  // The lines after the first are a request's id and time.
  const [message] = messageOf(error).split("\n");
  const reason = (message || code || "the request failed") + (status ? ` (HTTP ${status})` : "");
  const final = { reason, status, transient: false };
  if (code === "ContainerNotFound") {
    return { ...final, code: "CONFIG_INVALID", remedy: "Create the container, or correct its name." };
  }
  if (status === 401 || status === 403) return { ...final, code: "PERMISSION_DENIED", remedy: RIGHTS };
  // A managed identity's endpoint can be down for a moment, so this is not taken as final.
  const signedOut = /Authentication|Credential/.test((error as Error).name);
  const remedy = signedOut ? CREDENTIALS : "Check the network and the account's name, then run again.";
  return { code: "STORAGE_ERROR", reason, remedy, status, transient: !signedOut && isTransient(status) };
}
