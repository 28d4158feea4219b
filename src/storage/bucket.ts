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
  /** Of the answer, if one came. */
  status: number | undefined;
  /** Whether the same request may succeed in a moment. */
  transient: boolean;
}

/** Makes a request, and makes it again after a failure that may pass. */
export type Retry = <T>(request: () => Promise<T>) => Promise<T>;

export interface PageRequest {
  /** The store may leave out the keys up to this one. */
  after?: string;
  recursive?: boolean;
  /** The `next` of the page before. */
  token?: string;
}

/** A part of a listing, by whole keys. */
export interface Page {
  objects: Entry[];
  /** The keys of objects that only stand for a folder. */
  markers: string[];
  /** One level below, each ending in `/`. A recursive listing has none. */
  prefixes: string[];
  next: string | undefined;
}

/**
 * The requests that `BucketStorage` makes of an object store, by object key. Failures are the SDK's own.
 * A method makes one request, once, unless it is given `retry` for each of several.
 */
export interface Bucket {
  /** Such as `s3://name`. */
  readonly url: string;
  /** As `Storage.uri`, if `url` is not that. */
  readonly uri?: string;
  /** Whether it lists in the order of the keys. If not, the caller sorts. */
  readonly listsInOrder: boolean;
  /** How often to try a request that meets a transient fault, if the user has said. */
  readonly attempts?: number;
  /** Undefined if there is no such object. A range is not empty, and may reach past the end. */
  get(key: string, range?: { start: number; end: number }): Promise<Buffer | undefined>;
  head(key: string): Promise<Omit<Entry, "path"> | undefined>;
  page(prefix: string, request: PageRequest): Promise<Page>;
  put(key: string, bytes: Uint8Array): Promise<void>;
  /** False if the object exists. */
  putIfAbsent(key: string, bytes: Uint8Array, retry: Retry): Promise<boolean>;
  /** Holds one part in memory at a time, and retries it alone. The object appears whole or not at all. */
  upload(key: string, content: Upload, retry: Retry): Promise<void>;
  /** Succeeds when there is no such object. */
  delete(key: string): Promise<void>;
  explain(error: unknown): Explanation;
}
