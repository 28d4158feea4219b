/**
 * Amazon S3 and compatible servers. A commit is a conditional write:
 * https://docs.aws.amazon.com/AmazonS3/latest/userguide/conditional-writes.html
 */
import { createHash, randomUUID } from "node:crypto";
import { type CompletedPart, S3 } from "@aws-sdk/client-s3";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { MINUTE, SECOND } from "../../units.js";
import type { Bucket, Page, PageRequest, Retry, Upload } from "../bucket.js";
import type { S3Options } from "../storage.js";
import { explain, statusOf } from "./errors.js";

const PART_BYTES = 16 * 2 ** 20;
const MOST_PARTS = 10_000;

/** A bucket holds its credentials, its connections and the result of its probe, so it is opened once. */
const buckets = new Map<string, Bucket>();

export class S3Bucket implements Bucket {
  readonly url: string;
  readonly listsInOrder: boolean;
  readonly attempts = Number(process.env.AWS_MAX_ATTEMPTS) || undefined;
  readonly explain = explain;
  readonly #name: string;
  readonly #client: S3;
  /** Shared by concurrent writers, and forgotten if it fails. */
  #probe: Promise<void> | undefined;
  #demandsMd5 = false;

  private constructor(name: string, client: S3) {
    this.url = `s3://${name}`;
    // The names of directory buckets (S3 Express One Zone) and of their access points end so.
    this.listsInOrder = !/--xa?-s3$/.test(name);
    this.#name = name;
    this.#client = client;
  }

  static async open(name: string, { endpoint, region }: S3Options): Promise<Bucket> {
    if (!/^[\w.-]+$/.test(name)) {
      throw new Pg2DeltaError("CONFIG_INVALID", `s3://${name} names no bucket`, {
        remedy: "Write s3://bucket/prefix.",
      });
    }
    if (endpoint !== undefined && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint))) {
      throw new Pg2DeltaError("CONFIG_INVALID", `the S3 endpoint ${endpoint} is not a URL`, {
        remedy: "Write it as https://host or http://host:port.",
      });
    }
    // At every run the SDK would warn that its later releases drop Node 20. The package bundles one that does not.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const settings = Object.entries(process.env).filter(([variable]) => variable.startsWith("AWS_"));
    const id = JSON.stringify([name, endpoint, region, settings]);
    const known = buckets.get(id);
    if (known) return known;
    const client = new S3({
      endpoint,
      // Any region will do as a first guess: AWS redirects to the bucket's, and other servers rarely care.
      region: region ?? (await new S3({}).config.region().catch(() => "us-east-1")),
      followRegionRedirects: true,
      forcePathStyle: Boolean(endpoint ?? process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL),
      // Many S3-compatible servers refuse the optional checksums; the request's signature covers its body already.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      maxAttempts: 1,
      requestHandler: { connectionTimeout: 10 * SECOND, socketTimeout: MINUTE },
    });
    const bucket = new S3Bucket(name, client);
    buckets.set(id, bucket);
    return bucket;
  }

  async get(key: string, range?: { start: number; end: number }): Promise<Buffer | undefined> {
    const request = { Bucket: this.#name, Key: key, Range: range && `bytes=${range.start}-${range.end - 1}` };
    try {
      const { Body } = await this.#client.getObject(request);
      const bytes = (await Body?.transformToByteArray()) ?? new Uint8Array();
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    } catch (error) {
      if ((error as Error).name === "NoSuchKey") return undefined;
      if (statusOf(error) === 416) return Buffer.alloc(0);
      throw error;
    }
  }

  async head(key: string): Promise<{ size: number; modified: number } | undefined> {
    try {
      const { ContentLength, LastModified } = await this.#client.headObject({ Bucket: this.#name, Key: key });
      return { size: Number(ContentLength), modified: Number(LastModified) };
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }

  async page(prefix: string, { after, recursive, token }: PageRequest): Promise<Page> {
    const {
      Contents = [],
      CommonPrefixes = [],
      NextContinuationToken: next,
    } = await this.#client.listObjectsV2({
      Bucket: this.#name,
      Prefix: prefix,
      Delimiter: recursive ? undefined : "/",
      StartAfter: this.listsInOrder ? after : undefined,
      ContinuationToken: token,
    });
    const page: Page = { objects: [], markers: [], prefixes: CommonPrefixes.map(({ Prefix = "" }) => Prefix), next };
    for (const { Key = "", Size, LastModified } of Contents) {
      // Consoles and Hadoop make these.
      if (Key.endsWith("/")) page.markers.push(Key);
      else page.objects.push({ path: Key, size: Number(Size), modified: Number(LastModified) });
    }
    return page;
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.#send(bytes, (body) => this.#client.putObject({ Bucket: this.#name, Key: key, ...body }));
  }

  async putIfAbsent(key: string, bytes: Uint8Array, retry: Retry): Promise<boolean> {
    this.#probe ??= this.#probeConditions(key.replace(/[^/]*$/, `.${randomUUID()}.tmp`), retry).catch((error) => {
      this.#probe = undefined;
      throw error;
    });
    await this.#probe;
    return retry(() => this.#putConditionally(key, bytes));
  }

  async upload(key: string, content: Upload, retry: Retry): Promise<void> {
    const { size } = content;
    if (size <= PART_BYTES) return retry(async () => this.put(key, await content.read(0, size)));
    const { UploadId } = await retry(() => this.#client.createMultipartUpload({ Bucket: this.#name, Key: key }));
    const upload = { Bucket: this.#name, Key: key, UploadId };
    const step = Math.max(PART_BYTES, Math.ceil(size / MOST_PARTS));
    try {
      const parts: CompletedPart[] = [];
      for (let start = 0; start < size; start += step) {
        const PartNumber = parts.length + 1;
        const bytes = await content.read(start, Math.min(size, start + step));
        const { ETag } = await retry(() =>
          this.#send(bytes, (body) => this.#client.uploadPart({ ...upload, PartNumber, ...body })),
        );
        parts.push({ PartNumber, ETag });
      }
      await retry(() => this.#client.completeMultipartUpload({ ...upload, MultipartUpload: { Parts: parts } }));
    } catch (error) {
      await retry(() => this.#client.abortMultipartUpload(upload)).catch(() => {});
      throw error;
    }
  }

  async delete(key: string): Promise<void> {
    await this.#client.deleteObject({ Bucket: this.#name, Key: key });
  }

  /** A bucket under Object Lock demands a checksum of each body. Others are spared it: directory buckets refuse MD5. */
  async #send<T>(
    bytes: Uint8Array,
    request: (body: { Body: Uint8Array; ContentMD5?: string }) => Promise<T>,
  ): Promise<T> {
    if (!this.#demandsMd5) {
      try {
        return await request({ Body: bytes });
      } catch (error) {
        if (statusOf(error) !== 400 || !/Content-MD5/i.test(messageOf(error))) throw error;
        this.#demandsMd5 = true;
      }
    }
    return request({ Body: bytes, ContentMD5: createHash("md5").update(bytes).digest("base64") });
  }

  async #putConditionally(key: string, bytes: Uint8Array): Promise<boolean> {
    try {
      await this.#send(bytes, (body) =>
        this.#client.putObject({ Bucket: this.#name, Key: key, ...body, IfNoneMatch: "*" }),
      );
      return true;
    } catch (error) {
      if (statusOf(error) === 412) return false;
      throw statusOf(error) === 501 ? this.#unsuitable("does not support") : error;
    }
  }

  /** A server that ignores the condition would let one commit overwrite another, so it is tried on a spare key. */
  async #probeConditions(key: string, retry: Retry): Promise<void> {
    const bytes = Buffer.from("probe");
    await retry(() => this.put(key, bytes));
    try {
      if (await retry(() => this.#putConditionally(key, bytes))) throw this.#unsuitable("ignores");
    } finally {
      await retry(() => this.delete(key)).catch(() => {});
    }
  }

  #unsuitable(verb: string): Pg2DeltaError {
    const message = `the server of ${this.url} ${verb} If-None-Match, so one commit could overwrite another`;
    return new Pg2DeltaError("SERVER_UNSUITABLE", message, {
      remedy:
        "Upgrade it to a version with conditional writes; Google Cloud Storage's S3 API has none. Or keep the lake on AWS S3, on Azure or on a disk.",
    });
  }
}
