import { changesRows } from "../delta/log/commit.js";
import { commitPath, lastCheckpointVersion, readCommit } from "../delta/log/files.js";
import { firstMissing, isVacuum } from "../delta/log/foreign-vacuum.js";
import { assertWritable } from "../delta/log/protocol.js";
import { loadSnapshot, type Snapshot } from "../delta/log/snapshot.js";
import { digest } from "../digest.js";
import { Pg2DeltaError } from "../errors.js";
import { otherSource } from "../state/other-source.js";
import type { RecordedVersion } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { PIPELINE_PROPERTY, SOURCE_PROPERTY } from "./definition.js";

export interface Owner {
  source: string;
  slot: string;
  /** Take over a table that is not ours. */
  adopt: boolean;
  /** The time of the recorded pass, if an append that continues it may stand without a record. */
  continues?: string;
}

export interface LakeTableStatus {
  exists: boolean;
  /** How the table differs from what the state says, if it does. Then its stored checksums are not trusted. */
  drift?: string;
  /** That of the last append which the state does not record. */
  fence?: string;
}

export interface LoadedLakeTable extends LakeTableStatus {
  /** Undefined if there is no table. */
  snapshot: Snapshot | undefined;
}

/** A version that an earlier turn had in memory. */
export interface KnownLog {
  snapshot: Snapshot;
  /** As `RecordedVersion.commit`. */
  commit: string | null;
}

/** A Delta table as a turn found it, checked against the state and against its owner. */
export class LakeTable {
  readonly storage: Storage;
  readonly #owner: Owner;
  readonly #saved: RecordedVersion | undefined;
  readonly #known: KnownLog | undefined;
  #loaded: Promise<LoadedLakeTable> | undefined;

  constructor(storage: Storage, owner: Owner, saved: RecordedVersion | undefined, known?: KnownLog) {
    this.storage = storage;
    this.#owner = owner;
    this.#saved = saved;
    this.#known = known;
  }

  /** Replays the log only if its last commit is not the one that the state knows. */
  async inspect(): Promise<LakeTableStatus> {
    return (await this.#isAsRecorded()) ? { exists: true } : this.load();
  }

  /** Replays the log, once. */
  load(): Promise<LoadedLakeTable> {
    this.#loaded ??= this.#replay();
    return this.#loaded;
  }

  /** Whether `inspect` had to replay the log. */
  get isLoaded(): boolean {
    return this.#loaded !== undefined;
  }

  /** What the state keeps, to know this version again. */
  async versionOf({ metadata, version }: Snapshot): Promise<RecordedVersion> {
    return { id: metadata.id, version, commit: await this.#digestAt(version) };
  }

  async #isAsRecorded(): Promise<boolean> {
    const saved = this.#saved;
    if (!saved?.commit) return false;
    const [commit, next] = await Promise.all([
      this.#digestAt(saved.version),
      this.storage.stat(commitPath(saved.version + 1)),
    ]);
    return commit === saved.commit && !next;
  }

  /** Only until the next checkpoint, after which clean-up may take the one that the snapshot reads its tombstones from. */
  async #knownSnapshot(): Promise<Snapshot | undefined> {
    const { snapshot, commit } = this.#known ?? {};
    if (!snapshot || commit !== this.#saved?.commit) return undefined;
    const [isNewest, checkpoint] = await Promise.all([this.#isAsRecorded(), lastCheckpointVersion(this.storage)]);
    return isNewest && checkpoint === snapshot.checkpoint?.version ? snapshot : undefined;
  }

  async #replay(): Promise<LoadedLakeTable> {
    const snapshot = (await this.#knownSnapshot()) ?? (await loadSnapshot(this.storage));
    if (!snapshot) return { exists: false, snapshot };
    const fences: string[] = [];
    const drift = this.#adoption(snapshot) ?? (await this.#driftOf(snapshot, (fence) => fences.push(fence)));
    assertWritable(snapshot);
    return { exists: true, snapshot, drift, fence: fences.at(-1) };
  }

  #adoption({ metadata: { configuration } }: Snapshot): string | undefined {
    const { source, slot, adopt } = this.#owner;
    const [theirSource, theirSlot] = [configuration[SOURCE_PROPERTY], configuration[PIPELINE_PROPERTY]];
    if (theirSource === source && theirSlot === slot) return undefined;
    if (adopt) return "the table is being adopted";
    const { location } = this.storage;
    if (theirSource && theirSource !== source) throw otherSource(location, theirSource, source);
    const [problem, advice] = theirSource
      ? [`belongs to the pipeline whose slot is ${theirSlot}`, `If the lake has moved, set source.slot to ${theirSlot}`]
      : ["was not made by pg2delta", "Choose another name or lake"];
    throw new Pg2DeltaError("NOT_OURS", `${location} ${problem}`, {
      remedy: `${advice}, or run sync --adopt, which overwrites the table's rows with this source's; its history is kept.`,
    });
  }

  async #driftOf(snapshot: Snapshot, onAppend: (fence: string) => void): Promise<string | undefined> {
    const { metadata, version } = snapshot;
    const saved = this.#saved;
    if (!saved) return "the pipeline's state does not know this table";
    if (version < saved.version) return `the table is at version ${version}, older than the state's ${saved.version}`;
    const commit = await this.#digestAt(saved.version);
    if (metadata.id !== saved.id || (commit && commit !== saved.commit)) return "the table was replaced by another";
    let vacuumed = false;
    for (let next = saved.version + 1; next <= version; next++) {
      const actions = await readCommit(this.storage, next);
      const { fence, continues } = actions?.find(({ commitInfo }) => commitInfo)?.commitInfo?.operationParameters ?? {};
      const isAppend = continues !== undefined && continues === this.#owner.continues;
      if (!actions || (changesRows(actions, snapshot) && !isAppend) || actions.some(({ metaData }) => metaData)) {
        return `version ${next} changed the table, and the state does not record it`;
      }
      if (isAppend) onAppend(fence);
      vacuumed ||= isVacuum(actions);
    }
    const lost = vacuumed ? await firstMissing(this.storage, snapshot.files) : undefined;
    return lost && `${lost} is missing after another engine's vacuum`;
  }

  async #digestAt(version: number): Promise<string | null> {
    const bytes = await this.storage.read(commitPath(version));
    return bytes ? digest(bytes) : null;
  }
}
