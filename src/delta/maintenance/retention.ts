import type { Metadata } from "../log/actions.js";
import { fileRetention, type Retention } from "../log/properties.js";

export interface RetentionRequest {
  /** The pipeline's `retain` for the table. */
  configured?: Retention;
  /** Milliseconds that the caller asks for, in place of the table's own retention. */
  asked?: number;
  /** Whether `asked` also applies to a table that retains forever. */
  force?: boolean;
}

/**
 * How far back a vacuum keeps versions readable. The configuration and the table's property can disagree until the
 * next sync writes the property; the longer of the two applies, since a deleted file cannot be brought back.
 */
export function vacuumRetention(metadata: Metadata, { configured = 0, asked, force }: RetentionRequest): Retention {
  const stored = fileRetention(metadata);
  if (stored === "forever" || configured === "forever") return (force ? asked : undefined) ?? "forever";
  return asked ?? Math.max(stored, configured);
}
