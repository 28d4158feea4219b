/**
 * Azure Blob Storage and Data Lake Storage Gen2, both through the Blob API. A commit is a conditional write:
 * https://learn.microsoft.com/rest/api/storageservices/specifying-conditional-headers-for-blob-service-operations
 */
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import type { BlobHierarchyListSegment, ContainerClient } from "@azure/storage-blob";
import { Pg2DeltaError } from "../../errors.js";
import { MINUTE } from "../../units.js";
import type { Bucket, Page, PageRequest, Retry, Upload } from "../bucket.js";
import type { Entry } from "../storage.js";
import { containerClient } from "./client.js";
import { codeOf, explain, statusOf } from "./errors.js";

const BLOCK_BYTES = 16 * 2 ** 20;
const MOST_BLOCKS = 50_000;
const PAGE_BLOBS = 1000;

/** The SDK would wait for ever on a silent connection. */
function deadline(): { abortSignal: AbortSignal } {
  return { abortSignal: AbortSignal.timeout(5 * MINUTE) };
}

/** With a hierarchical namespace, each folder is also listed as an empty blob. */
function isFolder(metadata: Record<string, string> | undefined): boolean {
  return metadata?.hdi_isfolder === "true";
}

function undefinedIfAbsent(error: unknown): undefined {
  if (codeOf(error) !== "BlobNotFound" && codeOf(error) !== "PathNotFound") throw error;
}

export class AzureContainer implements Bucket {
  readonly url: string;
  readonly uri: string;
  /** A hierarchical namespace sorts `/` first. */
  readonly listsInOrder = false;
  readonly explain = explain;
  readonly #client: ContainerClient;

  private constructor(url: string, client: ContainerClient) {
    const { containerName, accountName } = client;
    const cloud = /\.blob\.(core\..+)$/.exec(new URL(client.url).hostname)?.[1] ?? "core.windows.net";
    this.url = url;
    this.uri = /^abfss:.*@/.test(url) ? url : `abfss://${containerName}@${accountName}.dfs.${cloud}`;
    this.#client = client;
  }

  /** `authority` is `container`, or `container@account.dfs.core.windows.net`. */
  static async open(scheme: string, authority: string): Promise<Bucket> {
    const url = `${scheme}://${authority}`;
    const [, container, host, account] = /^([\w$-]+)(?:@(([\w-]+)(?:\.[\w-]+)+))?$/.exec(authority) ?? [];
    if (container) return new AzureContainer(url, await containerClient({ url, container, account, host }));
    throw new Pg2DeltaError("CONFIG_INVALID", `${url} names no container`, {
      remedy: "Write az://container/prefix, or abfss://container@account.dfs.core.windows.net/prefix.",
    });
  }

  async get(key: string, range?: { start: number; end: number }): Promise<Buffer | undefined> {
    try {
      const { metadata, readableStreamBody } = await this.#client
        .getBlobClient(key)
        .download(range?.start, range && range.end - range.start, deadline());
      const bytes = await buffer(readableStreamBody as NodeJS.ReadableStream);
      return isFolder(metadata) ? undefined : bytes;
    } catch (error) {
      return statusOf(error) === 416 ? Buffer.alloc(0) : undefinedIfAbsent(error);
    }
  }

  async head(key: string): Promise<Omit<Entry, "path"> | undefined> {
    const found = await this.#client.getBlobClient(key).getProperties(deadline()).catch(undefinedIfAbsent);
    if (!found || isFolder(found.metadata)) return undefined;
    return { size: Number(found.contentLength), modified: Number(found.lastModified) };
  }

  async page(prefix: string, { after, recursive, token }: PageRequest): Promise<Page> {
    // A table's log is listed so, and would seem empty.
    if (!recursive && prefix.includes("./")) {
      throw new Pg2DeltaError("CONFIG_INVALID", `cannot list ${this.url}/${prefix}: Azure drops a folder's final dot`, {
        remedy: "Give the lake or the table a name that does not end in a dot.",
      });
    }
    const options = { prefix, includeMetadata: true, ...deadline() };
    // Across folders, a hierarchical namespace's order is not ours, and could put a later key before `after`.
    const listing = recursive
      ? this.#client.listBlobsFlat(options)
      : this.#client.listBlobsByHierarchy("/", { ...options, startFrom: after });
    const { value } = await listing.byPage({ continuationToken: token, maxPageSize: PAGE_BLOBS }).next();
    const { blobItems, blobPrefixes = [] }: BlobHierarchyListSegment = value.segment;
    const prefixes = blobPrefixes.map(({ name }) => name);
    const page: Page = { objects: [], markers: [], prefixes, next: value.continuationToken };
    for (const { name, metadata, properties } of blobItems) {
      if (isFolder(metadata)) page.markers.push(name);
      else
        page.objects.push({
          path: name,
          size: Number(properties.contentLength),
          modified: Number(properties.lastModified),
        });
    }
    return page;
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.#client.getBlockBlobClient(key).upload(bytes, bytes.length, deadline());
  }

  async putIfAbsent(key: string, bytes: Uint8Array, retry: Retry): Promise<boolean> {
    try {
      const blob = this.#client.getBlockBlobClient(key);
      await retry(() => blob.upload(bytes, bytes.length, { conditions: { ifNoneMatch: "*" }, ...deadline() }));
      return true;
    } catch (error) {
      if (codeOf(error) === "BlobAlreadyExists" || codeOf(error) === "ConditionNotMet") return false;
      throw error;
    }
  }

  /** Azure itself removes, after a week, the blocks of an upload that failed. */
  async upload(key: string, content: Upload, retry: Retry): Promise<void> {
    const { size } = content;
    if (size <= BLOCK_BYTES) return retry(async () => this.put(key, await content.read(0, size)));
    const blob = this.#client.getBlockBlobClient(key);
    const step = Math.max(BLOCK_BYTES, Math.ceil(size / MOST_BLOCKS));
    const blocks: string[] = [];
    for (let start = 0; start < size; start += step) {
      const id = Buffer.from(randomUUID()).toString("base64");
      const bytes = await content.read(start, Math.min(size, start + step));
      await retry(() => blob.stageBlock(id, bytes, bytes.length, deadline()));
      blocks.push(id);
    }
    await retry(() => blob.commitBlockList(blocks, deadline()));
  }

  async delete(key: string): Promise<void> {
    try {
      await this.#client.getBlobClient(key).delete(deadline());
    } catch (error) {
      // A folder may have gained a file since it was listed.
      if (!/^Directory(Is)?NotEmpty$/.test(codeOf(error) ?? "")) undefinedIfAbsent(error);
    }
  }
}
