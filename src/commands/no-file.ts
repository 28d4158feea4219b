import type { Config } from "../config/schema.js";
import { digest } from "../digest.js";
import { Pg2DeltaError } from "../errors.js";
import { findRelation } from "../postgres/catalog/relations.js";
import { type ListedTable, listRelations } from "../postgres/catalog/tables.js";
import type { Connection } from "../postgres/connection.js";
import { readServer, type ServerIdentity } from "../postgres/server.js";
import { readSlots } from "../postgres/slot.js";
import { withSource } from "../postgres/source.js";
import type { Runtime } from "../runtime.js";
import { readState } from "../state/files.js";
import { STATE_ROOT } from "../state/state.js";
import { openLake } from "../storage/open.js";
import { discoverTables, nameTables, settingsOf } from "../tables/discovery.js";

export interface Selection {
  schemas?: string[];
  tables?: string[];
}

/** `config` with the selected tables; with no selection, those that the lake already mirrors. */
export async function withSelection(
  base: Config,
  { schemas = [], tables = [], mayBeEmpty }: Selection & { mayBeEmpty?: boolean } = {},
  runtime: Runtime = {},
): Promise<Config> {
  const config: Config = { ...(await withSlotInUse(base, runtime)), fromFlags: true };
  if (schemas.length + tables.length === 0) return { ...config, resume: true };
  const lake = await openLake(config, runtime.signal);
  const state = await readState(lake, config.source.slot);
  const discovering = { ...config, schemas: schemas.map((name) => ({ name, exclude: [] })) };
  if (tables.length === 0 && (state || mayBeEmpty)) return discovering;
  return withSource(config, runtime, async (main) => {
    const named = await nameTables(config, await findTables(main, tables), lake, state);
    // A table that was asked for by name must exist, as an entry must.
    const entries = named.map((table) => ({ ...settingsOf(config, table), discovered: undefined }));
    const found = { lake, source: "", state, scope: undefined };
    if (entries.length > 0 || (await discoverTables(main, discovering, found)).tables.length > 0) {
      return { ...discovering, tables: entries };
    }
    throw new Pg2DeltaError("NOT_FOUND", `the schema ${schemas.join(", ")} has no tables`, {
      remedy: "Check the schema's name, and the database's in the URL.",
    });
  });
}

/** The slot that `init` writes: the lake's default one, and the database. */
export function slotForDatabase({ source }: Config, { systemId, database }: ServerIdentity): string {
  return `${source.slot}_${digest([systemId, database]).slice(0, 8)}`;
}

/**
 * `config` with the slot that `init` chose, if that is the one in use. The lake tells, or else the server does. If one
 * of them cannot be reached, the command meets the same failure, and may have something to say without it.
 */
async function withSlotInUse(config: Config, runtime: Runtime): Promise<Config> {
  const { source } = config;
  const folders = await (await openLake(config, runtime.signal))
    .at(STATE_ROOT)
    .folders()
    .catch(() => []);
  const slots = folders.filter((name) => name.startsWith(source.slot));
  const askServer = (): Promise<string | undefined> =>
    withSource(config, runtime, async (main) => {
      const own = slotForDatabase(config, await readServer(main));
      return slots.includes(own) || (await readSlots(main)).some(({ name }) => name === own) ? own : undefined;
    }).catch(() => undefined);
  const slot = slots.length === 1 ? slots[0] : await askServer();
  return { ...config, source: { ...source, slot: slot ?? source.slot } };
}

/** The tables or views that these SQL names stand for. */
export async function findTables(connection: Connection, names: string[]): Promise<ListedTable[]> {
  const found = [];
  for (const name of names) found.push((await findRelation(connection, name))[0]);
  const listed = await listRelations(connection, [...new Set(found.map(({ schema }) => schema))]);
  return [...new Set(found.flatMap(({ oid }) => listed.filter((table) => table.oid === oid)))];
}
