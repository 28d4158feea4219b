import { Pg2DeltaError } from "../errors.js";
import { LocalStorage } from "./local.js";
import type { Storage } from "./storage.js";

export interface S3Options {
  /** The address of an S3-compatible server. */
  endpoint?: string;
  region?: string;
}

/** The storage at a folder's path or at `s3://bucket/prefix`. Creates nothing. */
export async function openStorage(location: string, s3: S3Options = {}): Promise<Storage> {
  const scheme = /^([a-z][a-z0-9+.-]+):\/\//i.exec(location)?.[1];
  if (scheme === undefined) return new LocalStorage(location);
  if (scheme === "s3") return (await import("./s3/storage.js")).openS3(location, s3);
  throw new Pg2DeltaError("CONFIG_INVALID", `cannot open ${location}: ${scheme}:// is not supported`, {
    remedy: "Give a folder's path or s3://bucket/prefix.",
  });
}
