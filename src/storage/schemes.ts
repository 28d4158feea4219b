/** The URL schemes of object stores. Each SDK is loaded only when a lake of its scheme is opened. */
import type { Bucket } from "./bucket.js";
import type { S3Options } from "./storage.js";

interface Scheme {
  name: string;
  /** Other engines' names for it, which may stand in a table's log. */
  aliases: string[];
  /** For messages. */
  example: string;
  /** `authority` is what stands between `://` and the next slash. */
  open(authority: string, s3: S3Options): Promise<Bucket>;
}

const SCHEMES: Scheme[] = [
  {
    name: "s3",
    aliases: ["s3a", "s3n"],
    example: "s3://bucket/prefix",
    open: async (authority, s3) => (await import("./s3/bucket.js")).S3Bucket.open(authority, s3),
  },
  {
    name: "az",
    aliases: ["azure"],
    example: "az://container/prefix",
    open: async (authority) => (await import("./azure/container.js")).AzureContainer.open("az", authority),
  },
  {
    name: "abfss",
    aliases: ["abfs"],
    example: "abfss://container@account.dfs.core.windows.net/prefix",
    open: async (authority) => (await import("./azure/container.js")).AzureContainer.open("abfss", authority),
  },
];

/** For messages: what a lake's location may be. */
export const LOCATION_FORMS = `a folder or ${SCHEMES.map(({ example }) => example).join(" or ")}`;

export function schemeOf(location: string): Scheme | undefined {
  return SCHEMES.find(({ name }) => location.startsWith(`${name}://`));
}

/** Whether the location is in an object store. */
export function isRemote(location: string): boolean {
  return schemeOf(location) !== undefined;
}

/** False for a URL that is mistyped or of an unknown scheme, which would otherwise pass for a folder's name. */
export function isLocation(text: string): boolean {
  if (isRemote(text)) return /^\w+:\/\/[^/]/.test(text);
  return !/^\w+:\/\//.test(text) && !SCHEMES.some(({ name }) => text.startsWith(`${name}:`));
}

/** An absolute URI of another engine, written as `Storage.location` would be. */
export function canonicalLocation(uri: string): string {
  const [prefix] = uri.split(":", 1);
  const scheme = SCHEMES.find(({ aliases }) => aliases.includes(prefix));
  return scheme ? scheme.name + uri.slice(prefix.length) : uri.replace(/^file:(?:\/\/(?:localhost)?)?/, "");
}
