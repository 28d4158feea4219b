/** Why a table cannot be synced by its changed keys alone. */
export interface Reason {
  /** It goes into the Delta log, so it holds no value of a row: an error enters it by `storableMessage`. */
  reason: string;
  /** What would avoid it, where anything would. */
  remedy?: string;
}

/** A reason to compare more than the changed keys. */
export interface Doubt extends Reason {
  /** Compute checksums again from the lake's values, instead of trusting the stored ones. */
  audit?: boolean;
  /** The slot may not know how the lake differs. So to `verify` it is a likely cause, and no excuse. */
  unexplained?: boolean;
}
