/** Writes the files of one Iceberg snapshot: its new delete files and manifests, and its manifest list. */
import { randomBytes, randomInt } from "node:crypto";
import { forEachLimited } from "../../concurrency.js";
import { digest } from "../../digest.js";
import type { Storage } from "../../storage/storage.js";
import type { Add } from "../log/actions.js";
import { fileKey } from "../log/paths.js";
import { ICEBERG_FOLDER } from "../schema/field-ids.js";
import { Transaction } from "../transaction.js";
import { dataFile, dataUri, deleteFile, type Source } from "./content-files.js";
import {
  ADDED,
  type Content,
  type ContentFile,
  DATA,
  DELETED,
  DELETES,
  EXISTING,
  encodeManifest,
  encodeManifestList,
  type Manifest,
  type ManifestEntry,
  readManifest,
  readManifestList,
  type Writing,
} from "./manifests.js";
import { type IcebergSnapshot, uriOf } from "./metadata.js";
import { labelOf, type Member, planTiers, type Tier } from "./tiers.js";

const REQUESTS_AT_ONCE = 16;

type Listed = Member & { add: Add };
type Labelled = Manifest & { label: string };

/** Every file's name is the snapshot's sequence number, a label, and a part that is this attempt's own. */
const NAME = /(?:^|\/)(\d+)-([^/]+)-[0-9a-f]{12}\.(?:avro|parquet)$/;

/** Undefined for a file that no snapshot of ours wrote. */
export function sequenceOf(path: string): number | undefined {
  const digits = NAME.exec(path)?.[1];
  return digits ? Number(digits) : undefined;
}

function labelIn(uri: string): string {
  return NAME.exec(uri)?.[2] ?? "";
}

export class SnapshotWriter {
  readonly #source: Source;
  readonly #folder: Storage;
  readonly #writing: Writing;
  readonly #signal: AbortSignal | undefined;
  readonly #attempt = randomBytes(6).toString("hex");
  /** Only for its files, which are written side by side and can be discarded. */
  readonly #files: Transaction;

  constructor(source: Source, sequence: number, signal: AbortSignal | undefined) {
    this.#source = source;
    this.#folder = source.storage.at(ICEBERG_FOLDER);
    this.#writing = { id: randomInt(1, 2 ** 48), sequence };
    this.#signal = signal;
    this.#files = new Transaction(this.#folder, undefined);
  }

  /** With no `parent`, it reads no earlier file and shares none. `rearranges`: the rows are the parent's. */
  write(parent: IcebergSnapshot | undefined, rearranges: boolean): Promise<Omit<IcebergSnapshot, "timestamp-ms">> {
    return this.#files.write(async () => {
      const before = parent ? await readManifestList(this.#folder, parent["manifest-list"]) : [];
      const manifests = [...(await this.#manifests(DATA, before)), ...(await this.#manifests(DELETES, before))];
      const list = this.#name("metadata", "list", "avro");
      await this.#put(list.path, encodeManifestList(this.#writing, parent?.["snapshot-id"], manifests));
      return {
        "snapshot-id": this.#writing.id,
        "parent-snapshot-id": parent?.["snapshot-id"],
        "sequence-number": this.#writing.sequence,
        "manifest-list": list.uri,
        "schema-id": this.#source.definition.schema["schema-id"],
        summary: summaryOf(manifests, this.#writing, rearranges),
      };
    });
  }

  discard(): Promise<void> {
    return this.#files.discard();
  }

  async #manifests(content: Content, before: Manifest[]): Promise<Manifest[]> {
    const old = before
      .filter((it) => it.content === content && it.added_files_count + it.existing_files_count > 0)
      .map((it): Labelled => ({ ...it, label: labelIn(it.manifest_path) }));
    const members = this.#source.snapshot.files.flatMap((add): Listed | [] => {
      const time = Math.max(0, Math.trunc(add.modificationTime ?? 0));
      if (content === DATA) return { add, time, key: add.path };
      return add.deletionVector?.cardinality ? { add, time, key: fileKey(add) } : [];
    });
    const tiers = planTiers(members, old);
    const outdated = tiers.filter(({ kept }) => !kept);

    // All are read first, since a file that another engine adds again may move to another tier.
    const known = new Map<string, { entry: ManifestEntry; from: Labelled }>();
    await forEachLimited(
      outdated.flatMap(({ sources }) => sources),
      REQUESTS_AT_ONCE,
      async (from) => {
        for (const entry of await readManifest(this.#folder, from)) {
          const { file_path } = entry.data_file;
          if (entry.status !== DELETED) known.set(content === DATA ? file_path : labelIn(file_path), { entry, from });
        }
      },
    );
    const existing = new Map<Listed, ManifestEntry>();
    for (const member of outdated.flatMap((tier) => tier.members)) {
      const identity = content === DATA ? dataUri(this.#source.storage, member.add) : digest(member.key);
      const found = known.get(identity);
      if (found) existing.set(member, { ...found.entry, status: EXISTING });
      known.delete(identity);
    }
    const gone = new Map(old.map((from) => [from, [] as ManifestEntry[]]));
    for (const { entry, from } of known.values())
      gone.get(from)?.push({ ...entry, status: DELETED, snapshot_id: this.#writing.id });

    const manifests: (Manifest | undefined)[] = [];
    for (const tier of tiers) {
      const deleted = tier.sources.flatMap((from) => gone.get(from) ?? []);
      manifests.push(tier.kept ? tier.sources[0] : await this.#manifest(content, tier, existing, deleted));
    }
    return manifests.filter((it) => it !== undefined);
  }

  async #manifest(
    content: Content,
    tier: Tier<Listed, Labelled>,
    existing: Map<Listed, ManifestEntry>,
    deleted: ManifestEntry[],
  ): Promise<Manifest | undefined> {
    const { id, sequence } = this.#writing;
    const entries: ManifestEntry[] = [];
    await forEachLimited(tier.members.entries(), REQUESTS_AT_ONCE, async ([place, member]) => {
      this.#signal?.throwIfAborted();
      entries[place] = existing.get(member) ?? {
        status: ADDED,
        snapshot_id: id,
        sequence_number: sequence,
        file_sequence_number: sequence,
        data_file: await this.#describe(content, member),
      };
    });
    if (entries.length + deleted.length === 0) return undefined;
    const { path, uri } = this.#name("metadata", labelOf(tier), "avro");
    const { bytes, manifest } = encodeManifest(this.#source.definition, this.#writing, uri, entries.concat(deleted));
    await this.#put(path, bytes);
    return manifest;
  }

  #describe(content: Content, { add, key }: Listed): Promise<ContentFile> {
    if (content === DATA) return dataFile(this.#source, add);
    const { path, uri } = this.#name("data", digest(key), "parquet");
    return deleteFile(this.#source, add, this.#files.createFile(path), uri);
  }

  #name(folder: string, label: string, extension: string): { path: string; uri: string } {
    const path = `${folder}/${this.#writing.sequence}-${label}-${this.#attempt}.${extension}`;
    return { path, uri: `${uriOf(this.#folder)}/${path}` };
  }

  #put(path: string, bytes: Buffer): Promise<void> {
    const file = this.#files.createFile(path);
    return this.#files.track(file.write([bytes]).then(() => file.close()));
  }
}

/** https://iceberg.apache.org/spec/#optional-snapshot-summary-fields */
function summaryOf(manifests: Manifest[], { id }: Writing, rearranges: boolean): Record<string, string> {
  const count = (content: Content, unit: "files" | "rows"): { added: number; removed: number; total: number } => {
    const counts = { added: 0, removed: 0, total: 0 };
    for (const manifest of manifests.filter((it) => it.content === content)) {
      counts.total += manifest[`added_${unit}_count`] + manifest[`existing_${unit}_count`];
      if (manifest.added_snapshot_id !== id) continue;
      counts.added += manifest[`added_${unit}_count`];
      counts.removed += manifest[`deleted_${unit}_count`];
    }
    return counts;
  };
  const [files, rows] = [count(DATA, "files"), count(DATA, "rows")];
  const [deleteFiles, deletes] = [count(DELETES, "files"), count(DELETES, "rows")];
  const onlyAdds = files.removed + deleteFiles.added + deleteFiles.removed === 0;
  const onlyRemoves = files.added === 0 && deletes.added >= deletes.removed;
  const counts = {
    "added-data-files": files.added,
    "deleted-data-files": files.removed,
    "total-data-files": files.total,
    "added-records": rows.added,
    "deleted-records": rows.removed,
    "total-records": rows.total,
    "added-delete-files": deleteFiles.added,
    "removed-delete-files": deleteFiles.removed,
    "total-delete-files": deleteFiles.total,
    "total-position-deletes": deletes.total,
    "total-equality-deletes": 0,
  };
  return {
    operation: onlyAdds ? "append" : rearranges ? "replace" : onlyRemoves ? "delete" : "overwrite",
    ...Object.fromEntries(Object.entries(counts).map(([name, value]) => [name, String(value)])),
  };
}
