import { findInexactText } from "../postgres/encoding.js";
import type { TextRow } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import type { Reason } from "../query/reason.js";

/** Thrown when the keys turn out not to be known after all. */
export class KeysUnknown extends Error {
  readonly reason: Reason;

  constructor(reason: Reason) {
    super(reason.reason);
    this.reason = reason;
  }
}

/** For a row that one of several batches fetched by another spelling of its key, as 1.0 finds 1.00. Another batch may fetch it too. */
export function refuseRespelt(): never {
  throw new KeysUnknown({
    reason: "many keys changed, and one of them is now written differently",
    remedy: "Give the key a type such as bigint, text or numeric with a scale.",
  });
}

/** For values that are about to go back to Postgres, which must find the rows that they came from. */
export async function assertExactText({ connection }: QueryReader, values: TextRow[]): Promise<void> {
  const inexact = await findInexactText(connection, values);
  if (inexact === undefined) return;
  throw new KeysUnknown({
    reason: `a changed key does not come back the same from UTF-8 to the database's encoding, ${connection.encoding}`,
    remedy: "Key the table by a number, or use a UTF8 database.",
  });
}
