/** Every error code, with its exit code: 1 is worth a retry, 2 is wrong usage or set-up, 3 is wrong data or health. */
const EXIT_CODES = {
  // The run failed.
  CONNECTION_FAILED: 1,
  DATABASE_ERROR: 1,
  STORAGE_ERROR: 1,
  DAMAGED_FILE: 1,
  COMMIT_CONFLICT: 1,
  BUSY: 1,
  GAVE_WAY: 1,
  SOURCE_CHANGED: 1,
  DOWNLOAD_FAILED: 1,
  HOOK_FAILED: 1,
  ABORTED: 1,
  INTERNAL: 1,

  // The user must change something first.
  USAGE: 2,
  CONFIG_INVALID: 2,
  SERVER_UNSUITABLE: 2,
  PERMISSION_DENIED: 2,
  QUERY_INVALID: 2,
  NOT_OURS: 2,
  NOT_FOUND: 2,
  UNSUPPORTED_FEATURE: 2,

  // The data is wrong.
  DUPLICATE_KEY: 3,
  NULL_KEY: 3,
  INVALID_VALUE: 3,
  BAD_INPUT: 3,
  TOO_MANY_DELETES: 3,
} as const;

export type ErrorCode = keyof typeof EXIT_CODES;

export interface FailureOptions {
  remedy?: string;
  cause?: unknown;
  /** It goes without saying for a wrong value, for an unforeseen error, and if the cause is sensitive. */
  sensitive?: boolean;
}

/** A failure that the user can act on: `message` says what failed and where, `remedy` what to do. */
export class Pg2DeltaError extends Error {
  override readonly name: string = "Pg2DeltaError";
  readonly code: ErrorCode;
  readonly remedy: string | undefined;
  /** Whether the message or the remedy may quote a row's value. Such text is shown, and never stored. */
  readonly sensitive: boolean;

  constructor(code: ErrorCode, message: string, options: FailureOptions = {}) {
    super(redact(message), { cause: options.cause });
    this.code = code;
    this.remedy = options.remedy && redact(options.remedy);
    const inherited = options.cause instanceof Pg2DeltaError && options.cause.sensitive;
    const isWrongValue = this.exitCode === 3 && code !== "TOO_MANY_DELETES";
    this.sensitive = options.sensitive || inherited || isWrongValue || code === "INTERNAL";
  }

  get exitCode(): 1 | 2 | 3 {
    return EXIT_CODES[this.code];
  }

  /** The same failure, prefixed with where it happened. */
  within(place: string): Pg2DeltaError {
    return new Pg2DeltaError(this.code, `${place}: ${this.message}`, { remedy: this.remedy, cause: this });
  }

  toJSON(): { code: ErrorCode; message: string; remedy?: string; sensitive?: true } {
    return { code: this.code, message: this.message, remedy: this.remedy, sensitive: this.sensitive || undefined };
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is Pg2DeltaError {
  return error instanceof Pg2DeltaError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  // Node reports a host with several addresses as an AggregateError whose own message is empty.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

export function asPg2DeltaError(error: unknown): Pg2DeltaError {
  if (error instanceof Pg2DeltaError) return error;
  if (error instanceof Error && /^(Abort|Timeout)Error$/.test(error.name)) return aborted();
  return new Pg2DeltaError("INTERNAL", messageOf(error), {
    remedy: "Run again with --verbose for the stack trace, and report it if it repeats.",
    cause: error,
  });
}

export function aborted(): Pg2DeltaError {
  return new Pg2DeltaError("ABORTED", "interrupted", { remedy: "Nothing is half done; run the command again." });
}

/** Runs a call of the library, whose failure is a `Pg2DeltaError`: ABORTED, whatever reason the signal was given. */
export async function interruptible<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  try {
    signal?.throwIfAborted();
    return await work();
  } catch (thrown) {
    const error = asPg2DeltaError(thrown);
    throw signal?.aborted && error.code === "INTERNAL" ? aborted() : error;
  }
}

/** Hides passwords in URLs and in `password=` settings. */
export function redact(text: string): string {
  return text.replace(/(\w:\/\/[^\s:/@]*):\S*@/g, "$1:***@").replace(/(password=)[^\s&]+/gi, "$1***");
}
