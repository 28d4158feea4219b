import { appendFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ErrorCode, messageOf, Pg2DeltaError } from "../../errors.js";
import { diskFailure, LocalStorage } from "../local.js";
import type { S3Options } from "../open.js";
import { insideRoot } from "../paths.js";
import type { Entry, FileWriter, Storage } from "../storage.js";
import { Bucket, statusOf } from "./bucket.js";

const CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to valid credentials.";
const RIGHTS = "Check the credentials, and grant them s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject.";
const REMEDIES: Record<string, string> = {
  NoSuchBucket: "Create the bucket, or correct its name.",
  CredentialsProviderError: CREDENTIALS,
  InvalidAccessKeyId: CREDENTIALS,
  SignatureDoesNotMatch: CREDENTIALS,
  ExpiredToken: "Renew the credentials.",
  RequestTimeTooSkewed: "Set this machine's clock.",
  AuthorizationHeaderMalformed: "Set s3.region, or AWS_REGION, to the bucket's region.",
};

/** The answers that no retry can change. */
const SET_UP_FAULTS: Record<string, ErrorCode> = {
  NoSuchBucket: "CONFIG_INVALID",
  AuthorizationHeaderMalformed: "CONFIG_INVALID",
  InvalidAccessKeyId: "PERMISSION_DENIED",
  SignatureDoesNotMatch: "PERMISSION_DENIED",
  AccessDenied: "PERMISSION_DENIED",
};

export async function openS3(location: string, options: S3Options): Promise<Storage> {
  const [name, ...folders] = location.slice("s3://".length).split("/");
  if (!/^[\w.-]+$/.test(name)) {
    throw new Pg2DeltaError("CONFIG_INVALID", `${location} names no bucket`, { remedy: "Write s3://bucket/prefix." });
  }
  if (options.endpoint !== undefined && !(/^https?:\/\//.test(options.endpoint) && URL.canParse(options.endpoint))) {
    throw new Pg2DeltaError("CONFIG_INVALID", `the S3 endpoint ${options.endpoint} is not a URL`, {
      remedy: "Write it as https://host or http://host:port.",
    });
  }
  return new S3Storage(await Bucket.open(name, options), "").at(folders.filter(Boolean).join("/"));
}

/** A prefix in a bucket. */
class S3Storage implements Storage {
  readonly location: string;
  readonly #bucket: Bucket;
  /** Empty, or ending in `/`. */
  readonly #prefix: string;

  constructor(bucket: Bucket, prefix: string) {
    this.location = `s3://${bucket.name}/${prefix}`.slice(0, -1);
    this.#bucket = bucket;
    this.#prefix = prefix;
  }

  at(folder: string): Storage {
    return new S3Storage(this.#bucket, this.#folderKey(folder));
  }

  read(path: string, range?: { start: number; end: number }): Promise<Buffer | undefined> {
    return this.#request("read", path, (key) => this.#bucket.get(key, range));
  }

  async stat(path: string): Promise<Entry | undefined> {
    const found = await this.#request("read", path, (key) => this.#bucket.head(key));
    return found && { path, ...found };
  }

  async *list(
    folder: string,
    { after, recursive }: { after?: string; recursive?: boolean } = {},
  ): AsyncIterable<Entry> {
    const options = { after: after && this.#prefix + after, recursive };
    try {
      for await (const page of this.#bucket.pages(this.#folderKey(folder), options)) {
        for (const { Key = "", Size, LastModified } of page.Contents ?? []) {
          // Consoles make empty objects that stand for folders; other odd keys are no paths either.
          if (/(?:^|\/)\.{0,2}(?:\/|$)/.test(Key)) continue;
          yield { path: Key.slice(this.#prefix.length), size: Number(Size), modified: Number(LastModified) };
        }
      }
    } catch (error) {
      throw this.#failure("list", folder, error);
    }
  }

  folders(): Promise<string[]> {
    return this.#request("list", "", async (prefix) => {
      const names: string[] = [];
      for await (const page of this.#bucket.pages(prefix, {})) {
        for (const { Prefix = "" } of page.CommonPrefixes ?? []) names.push(Prefix.slice(prefix.length, -1));
      }
      return names.filter((name) => !/^\.{0,2}$/.test(name));
    });
  }

  put(path: string, bytes: Uint8Array): Promise<void> {
    return this.#request("write", path, (key) => this.#bucket.put(key, bytes));
  }

  putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    return this.#request("write", path, (key) => this.#bucket.putIfAbsent(key, bytes));
  }

  create(path: string): FileWriter {
    insideRoot(this.location, path);
    const spool = new Spool();
    let sent = false;
    return {
      write: (pieces) => spool.append(pieces),
      close: async () => {
        sent = true;
        const read = (start: number, end: number): Promise<Uint8Array> => spool.read(start, end);
        try {
          await this.#request("write", path, (key) => this.#bucket.upload(key, spool.size, read));
        } finally {
          await spool.discard();
        }
      },
      abort: async () => {
        await spool.discard();
        if (sent) await this.delete(path).catch(() => {});
      },
    };
  }

  delete(path: string): Promise<void> {
    return this.#request("delete", path, (key) => this.#bucket.delete(key));
  }

  #folderKey(folder: string): string {
    const inside = insideRoot(this.location, folder);
    return this.#prefix + (inside && `${inside}/`);
  }

  async #request<T>(verb: string, path: string, work: (key: string) => Promise<T>): Promise<T> {
    try {
      return await work(this.#prefix + insideRoot(this.location, path));
    } catch (error) {
      throw this.#failure(verb, path, error);
    }
  }

  #failure(verb: string, path: string, error: unknown): Pg2DeltaError {
    if (error instanceof Pg2DeltaError) return error;
    const status = statusOf(error);
    const fallback = status === 403 ? RIGHTS : "Check the network and s3.endpoint, then run again.";
    const reason = messageOf(error) + (status ? ` (HTTP ${status})` : "");
    const { name } = error as Error;
    const message = `cannot ${verb} ${this.location}/${path}: ${reason}`;
    return new Pg2DeltaError(SET_UP_FAULTS[name] ?? "STORAGE_ERROR", message, {
      remedy: REMEDIES[name] ?? fallback,
      cause: error,
    });
  }
}

/** A file's bytes on their way to the bucket, in a private temporary folder. */
class Spool {
  size = 0;
  #folder: string | undefined;

  async append(pieces: Uint8Array[]): Promise<void> {
    const bytes = Buffer.concat(pieces);
    try {
      this.#folder ??= await mkdtemp(join(tmpdir(), "pg2delta-upload-"));
      await appendFile(join(this.#folder, "spool"), bytes);
    } catch (error) {
      throw diskFailure("write a temporary file in", tmpdir(), error);
    }
    this.size += bytes.length;
  }

  async read(start: number, end: number): Promise<Uint8Array> {
    const bytes = this.#folder ? await new LocalStorage(this.#folder).read("spool", { start, end }) : Buffer.alloc(0);
    if (bytes?.length === end - start) return bytes;
    throw diskFailure("read a temporary file in", tmpdir(), new Error("something removed it"));
  }

  async discard(): Promise<void> {
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true }).catch(() => {});
  }
}
