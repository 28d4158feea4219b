/** Why a table cannot be synced by its changed keys alone. */
export interface Reason {
  reason: string;
  /** What would avoid it, where anything would. */
  remedy?: string;
}
