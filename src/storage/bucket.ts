import type { ErrorCode } from "../errors.js";
import type { Entry } from "./storage.js";

/** Bytes that are read a part at a time. */
export interface Upload {
  size: number;
  read(start: number, end: number): Promise<Uint8Array>;
}

/** What went wrong with a request, in the user's terms. */
export interface Explanation {
  code: ErrorCode;
  reason: string;
  remedy: string;
}

/** The requests that `BucketStorage` makes of an object store, by object key. Failures are the SDK's own. */
export interface Bucket {
  /** Such as `s3://name`. */
  readonly url: string;
  /** Whether it lists in the order of the keys, and can start after one. If not, the caller sorts and skips. */
  readonly listsInOrder: boolean;
  /** Undefined if there is no such object. A range is not empty, and may reach past the end. */
  get(key: string, range?: { start: number; end: number }): Promise<Buffer | undefined>;
  head(key: string): Promise<Omit<Entry, "path"> | undefined>;
  /** The objects under a prefix, with the whole key as their path. */
  objects(prefix: string, options: { after?: string; recursive?: boolean }): AsyncIterable<Entry>;
  /** The prefixes one level below, each ending in `/`. */
  prefixes(prefix: string): AsyncIterable<string>;
  put(key: string, bytes: Uint8Array): Promise<void>;
  /** False if the object exists. */
  putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean>;
  /** Holds one part in memory at a time. The object appears whole or not at all. */
  upload(key: string, content: Upload): Promise<void>;
  /** Succeeds when there is no such object. */
  delete(key: string): Promise<void>;
  explain(error: unknown): Explanation;
}
