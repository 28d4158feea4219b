/** A table's entries in Glue. One is ours if it points at the table's folder, whoever made it; no other is touched. */
import { glueNames } from "../../config/catalog.js";
import type { Config } from "../../config/schema.js";
import type { Published } from "../../delta/maintenance/publish.js";
import { ICEBERG_FOLDER } from "../../delta/schema/field-ids.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import { GlueDatabase, type GlueEntry, type GlueInput, type GlueOptions } from "../../storage/glue.js";
import { openLake } from "../../storage/open.js";
import { canonicalLocation } from "../../storage/schemes.js";
import type { Storage } from "../../storage/storage.js";
import { deltaEntry, icebergEntry, says, updated } from "./definition.js";

/** An entry's name, and the folder that it must point at. */
interface Place {
  name: string;
  folder: Storage;
}

/** Makes or updates both entries. Either is tried even if the other fails. */
export async function updateEntries(
  config: Config,
  table: string,
  published: Published,
  runtime: Runtime,
): Promise<void> {
  const [glue, lake] = await open(config, runtime);
  const { delta, iceberg } = placesOf(lake, table);
  const wanted = deltaEntry(delta.name, delta.folder.location, published.snapshot);
  const results = await Promise.allSettled([
    glue.change(delta.name, async (found) => {
      assertOurs(glue, delta, found);
      return changeTo(wanted, found);
    }),
    glue.change(iceberg.name, async (found) => {
      if (published.metadataLocation && !isOurs(iceberg, found)) assertUnclaimed(config, table);
      if (published.metadataLocation) assertOurs(glue, iceberg, found);
      return icebergChange(iceberg, published, found);
    }),
  ]);
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

/** Keeps an Iceberg entry of ours from naming files that are about to be deleted. It makes none. */
export async function repointEntry(
  config: Config,
  table: string,
  published: Published,
  runtime: Runtime,
): Promise<void> {
  const [glue, lake] = await open(config, runtime);
  const { iceberg } = placesOf(lake, table);
  await glue.change(iceberg.name, async (found) => (found ? icebergChange(iceberg, published, found) : "keep"));
}

/** For `plan`: how many entries a sync would make, and those that it could not. */
export async function surveyEntries(
  config: Config,
  runtime: Runtime,
): Promise<{ database: string; missing: number; refusals: Pg2DeltaError[] }> {
  const [glue, lake] = await open(config, runtime);
  const entries = new Map((await glue.entries()).map((entry) => [entry.Name, entry]));
  const survey = { database: glue.name, missing: 0, refusals: [] as Pg2DeltaError[] };
  for (const table of config.tables) {
    const { delta, iceberg } = placesOf(lake, table.name);
    for (const place of table.iceberg ? [delta, iceberg] : [delta]) {
      const found = entries.get(place.name);
      try {
        if (place === iceberg && !isOurs(place, found)) assertUnclaimed(config, table.name);
        assertOurs(glue, place, found);
        if (!found) survey.missing++;
      } catch (error) {
        survey.refusals.push(error as Pg2DeltaError);
      }
    }
  }
  return survey;
}

function open(config: Config, { signal }: Runtime): Promise<[GlueDatabase, Storage]> {
  const glue = config.catalog.glue as GlueOptions;
  const options = { ...glue, region: glue.region ?? config.s3.region };
  return Promise.all([GlueDatabase.open(options, signal), openLake(config, signal)]);
}

function placesOf(lake: Storage, table: string): Record<"delta" | "iceberg", Place> {
  const [{ delta, iceberg }, folder] = [glueNames(table), lake.at(table)];
  return { delta: { name: delta, folder }, iceberg: { name: iceberg, folder: folder.at(ICEBERG_FOLDER) } };
}

async function icebergChange(
  place: Place,
  { snapshot, metadataLocation }: Published,
  found: GlueEntry | undefined,
): Promise<GlueInput | "keep" | "delete"> {
  if (found && !isOurs(place, found)) return "keep";
  if (!metadataLocation) return found ? "delete" : "keep";
  if (await namesLaterFile(place, found, metadataLocation)) return "keep";
  return changeTo(icebergEntry(place.name, place.folder.location, snapshot, metadataLocation), found);
}

/** A vacuum may have published beside a sync. If the file is gone, the folder was emptied and the numbers began again. */
async function namesLaterFile({ folder }: Place, found: GlueEntry | undefined, ours: string): Promise<boolean> {
  const { metadataVersion, pathOf } = await import("../../delta/iceberg/metadata.js");
  const theirs = pathOf(found?.Parameters?.metadata_location ?? "");
  const isLater = (metadataVersion(theirs) ?? 0) > (metadataVersion(pathOf(ours)) ?? 0);
  return isLater && (await folder.stat(theirs)) !== undefined;
}

function changeTo(wanted: GlueInput, found: GlueEntry | undefined): GlueInput | "keep" {
  if (!found) return wanted;
  return says(found, wanted) ? "keep" : updated(found, wanted);
}

/** Where the entry points, unless that is its place. A view's is empty. */
function strayLocation({ folder }: Place, { StorageDescriptor: stored, Parameters }: GlueEntry): string | undefined {
  // Engines follow `path` and `metadata_location` before `Location`, where Spark may put a placeholder.
  const location = stored?.SerdeInfo?.Parameters?.path ?? stored?.Location ?? "";
  if (canonicalLocation(location).replace(/\/+$/, "") !== folder.location) return location;
  const file = Parameters?.metadata_location;
  return file && !canonicalLocation(file).startsWith(`${folder.location}/`) ? file : undefined;
}

function isOurs(place: Place, found: GlueEntry | undefined): boolean {
  return found !== undefined && strayLocation(place, found) === undefined;
}

function assertOurs(glue: GlueDatabase, place: Place, found: GlueEntry | undefined): void {
  const stray = found && strayLocation(place, found);
  if (stray === undefined) return;
  const message = `the Glue entry ${glue.name}.${place.name} points at ${stray || "no folder"}, not at ${place.folder.location}`;
  throw new Pg2DeltaError("NOT_OURS", message, {
    remedy: "Delete that entry in Glue, give the table another name, or choose another catalog.glue.database.",
  });
}

/** The configuration refuses this among its entries, but a table may be discovered under any name. */
function assertUnclaimed({ tables }: Config, table: string): void {
  const entry = glueNames(table).iceberg;
  const other = tables.find(({ name }) => glueNames(name).delta === entry);
  if (!other) return;
  throw new Pg2DeltaError("CONFIG_INVALID", `tables ${table} and ${other.name} would share the Glue entry ${entry}`, {
    remedy: "Give one of them another name, with an entry under `tables`.",
  });
}
