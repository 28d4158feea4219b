import { Pg2DeltaError } from "../errors.js";
import { BucketStorage } from "./bucket-storage.js";
import { LocalStorage } from "./local.js";
import { LOCATION_FORMS, schemeOf } from "./schemes.js";
import type { S3Options, Storage } from "./storage.js";

/** The storage at a folder's path or at an object store's URL. Creates nothing. `signal` ends the wait before a retry. */
export async function openStorage(location: string, s3: S3Options = {}, signal?: AbortSignal): Promise<Storage> {
  const [, name, authority, path] = /^([a-z][a-z0-9+.-]+):\/\/([^/]*)\/*(.*)/is.exec(location) ?? [];
  if (name === undefined) return new LocalStorage(location);
  const scheme = schemeOf(location);
  if (scheme) return new BucketStorage(await scheme.open(authority, s3), "", signal).at(path);
  throw new Pg2DeltaError("CONFIG_INVALID", `cannot open ${location}: ${name}:// is not supported`, {
    remedy: `Give ${LOCATION_FORMS}.`,
  });
}

/** The storage that a configuration names. */
export async function openLake(
  { lake, s3 }: { lake?: string; s3?: S3Options },
  signal?: AbortSignal,
): Promise<Storage> {
  if (lake) return openStorage(lake, s3, signal);
  throw new Pg2DeltaError("CONFIG_INVALID", "the configuration names no lake", { remedy: "Add `lake` and `tables`." });
}
