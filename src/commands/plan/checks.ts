/** What a sync needs of the server and the lake, each tried without changing anything. */

import { access, constants } from "node:fs/promises";
import { dirname } from "node:path";
import { findSlot } from "../../capture/capture.js";
import { assertUnclaimed } from "../../capture/ownership.js";
import type { Config } from "../../config/schema.js";
import { httpUrl } from "../../config/values.js";
import { asPg2DeltaError, type Pg2DeltaError } from "../../errors.js";
import type { PipelineOptions } from "../../pipeline/session.js";
import { describeTransactions, howToEnd, longTransactions } from "../../postgres/activity.js";
import { assertCanPublish, readPublication } from "../../postgres/decoding/publication.js";
import { assertLogicalWal, UNCAPPED_WAL, untestedVersion } from "../../postgres/server.js";
import {
  assertFreeSlot,
  assertReplicationRight,
  lossOf,
  pluginNotAllowed,
  readSlotLimits,
} from "../../postgres/slot.js";
import { readState } from "../../state/files.js";
import { stateFolder } from "../../state/state.js";
import { diskFailure } from "../../storage/local.js";
import { openLake } from "../../storage/open.js";
import { isRemote } from "../../storage/schemes.js";
import type { Context } from "../../tables/context.js";
import { formatBytes, formatDuration, plural } from "../../units.js";
import type { PlanCheck } from "./report.js";

/** Text says what is well; a message with a remedy is a warning; undefined is nothing worth a line. */
type Finding = undefined | string | { message: string; remedy: string };

export class Checklist {
  readonly checks: PlanCheck[] = [];
  readonly failures: Pg2DeltaError[] = [];

  async run(name: PlanCheck["name"], check: () => Finding | Promise<Finding>): Promise<void> {
    try {
      const found = await check();
      if (found === undefined) return;
      this.checks.push(
        typeof found === "string" ? { name, status: "ok", message: found } : { name, status: "warning", ...found },
      );
    } catch (error) {
      this.fail(name, error);
    }
  }

  /** One cause is told once, however many checks it fails. */
  fail(name: PlanCheck["name"], error: unknown): void {
    const failure = asPg2DeltaError(error);
    const { code, message, remedy } = failure;
    if (code === "ABORTED" || code === "INTERNAL") throw error;
    if (this.failures.some((known) => known.message === message)) return;
    this.failures.push(failure);
    this.checks.push({ name, status: "failed", message, remedy });
  }
}

export async function checkServer(list: Checklist, context: Context, adopt: boolean): Promise<void> {
  const { connection: main, server, config } = context;
  const version = `${Math.floor(server.version / 10000)}.${server.version % 10000}`;
  await list.run("server", () => `Postgres ${version}, a ${server.standby ? "standby" : "primary"}, at ${main.label}`);
  await list.run("server", () => untestedVersion(server));
  const { replica } = context;
  if (replica && !server.standby) await list.run("replica", () => replica.describe(context));
  if (!config.tables.some(({ mode }) => mode === "cdc")) return list.run("slot", () => checkNoSlot(context));

  await list.run("wal_level", () => {
    assertLogicalWal(server);
    return "wal_level is logical";
  });
  let [missing, renewed] = [false, false];
  await list.run("slot", async () => {
    const slot = await findSlot(context);
    missing = !slot;
    renewed = !slot || slot.lost || slot.plugin !== config.source.plugin;
    const { slot: name, plugin } = config.source;
    if (!slot) return `a sync will create the slot ${name}, with ${plugin}`;
    if (!context.state.exists && !adopt) await assertUnclaimed(context);
    if (slot.lost) {
      const { cause, prevention } = lossOf(slot.lostReason);
      const remedy = `A sync will replace it and reconcile. ${prevention}`;
      return { message: `the server has invalidated the slot ${name}, because ${cause}`, remedy };
    }
    if (slot.plugin !== plugin) return `a sync will replace the slot ${name}, to go from ${slot.plugin} to ${plugin}`;
    const message = `the slot ${name} retains ${formatBytes(slot.retainedBytes)} of WAL`;
    if (slot.retainedBytes <= config.alerts.retained_wal) return message;
    return { message: `${message}, more than alerts.retained_wal`, remedy: "Run a sync, which releases it." };
  });
  await list.run("replication", async () => {
    await assertReplicationRight(main, server);
    return `the role ${server.role} may use replication slots`;
  });
  if (missing) await list.run("free_slot", async () => `room for ${plural(await assertFreeSlot(main), "more slot")}`);
  await list.run("transactions", () => checkTransactions(context, renewed));
  const limits = await readSlotLimits(main);
  await list.run("plugin", () => checkPlugin(context, limits.plugins));
  await list.run("idle_slot", () => checkIdleTimeout(limits.idleMs));
  await list.run("wal_cap", () => checkWalCap(context));
  if (config.source.plugin === "pgoutput") await list.run("publication", () => checkPublication(context));
}

async function checkNoSlot(context: Context): Promise<Finding> {
  const slot = await findSlot(context);
  if (!slot) return "no table needs a slot";
  return { message: `no table uses the slot ${slot.name}`, remedy: "Free its WAL with `pg2delta drop`." };
}

async function checkTransactions({ connection, config }: Context, createsSlot: boolean): Promise<Finding> {
  const open = await longTransactions(connection);
  if (open.length === 0) return undefined;
  const message = createsSlot
    ? `creating the slot would wait for ${describeTransactions(open)}`
    : `the slot ${config.source.slot} is held back by ${describeTransactions(open)}: while that is open it releases no newer WAL, and each run decodes that WAL again`;
  return { message, remedy: howToEnd(open) };
}

function checkPlugin({ connection, config: { source } }: Context, allowed: string[] | null): Finding {
  if (allowed && !allowed.includes(source.plugin)) throw pluginNotAllowed(source.plugin);
  if (source.plugin === "pgoutput" || !/\.neon\.tech:\d+\//.test(connection.label)) return undefined;
  return {
    message: "Neon's manual does not list test_decoding among its plugins",
    remedy: "Set `source.plugin: pgoutput`.",
  };
}

function checkIdleTimeout(idleMs: number): Finding {
  if (idleMs === 0) return undefined;
  return {
    message: `the server invalidates a slot that is idle for ${formatDuration(idleMs)}, and this one is idle between runs`,
    remedy: "Sync more often than that, or raise idle_replication_slot_timeout. A lost slot costs one reconcile.",
  };
}

function checkWalCap({ server: { walCap }, config }: Context): Finding {
  if (walCap === null) return UNCAPPED_WAL;
  const message = `the server keeps at most ${formatBytes(walCap)} of WAL for a slot`;
  if (walCap > config.alerts.retained_wal) return message;
  return {
    message: `${message}, so the slot can be lost before any alert`,
    remedy: "Set alerts.retained_wal below max_slot_wal_keep_size.",
  };
}

async function checkPublication({ connection, server, config }: Context): Promise<Finding> {
  const name = config.source.slot;
  const found = await readPublication(connection, name);
  if (found?.ours) return `a sync keeps the publication ${name} in step with the configuration`;
  if (found) return `the publication ${name} is an administrator's, and is used as it is`;
  await assertCanPublish(connection, name, server);
  return `a sync will create the publication ${name}`;
}

export async function checkLake(config: Config, { storage, signal }: PipelineOptions): Promise<Finding> {
  const lake = storage ?? (await openLake(config, signal));
  await readState(lake, config.source.slot);
  if (isRemote(lake.location)) return `${lake.location} can be read; only a sync tries writing to it`;
  for (const folder of [stateFolder(config.source.slot), ...config.tables.map(({ name }) => name)]) {
    await assertWritable(lake.at(folder).location);
  }
  return `${lake.location} can be written`;
}

/** Only a warning, since a sync goes on without it. Nothing is sent, and the URL, a secret, is not quoted. */
export function checkWebhook(address: string): Finding {
  const url = httpUrl(address);
  if (url) return `alerts go to the webhook at ${url.host}`;
  return {
    message: "alerts.webhook is not an http or https URL, so no alert will be delivered",
    remedy: "Give the whole address, as in https://example.org/hook.",
  };
}

/** Judges a folder that is yet to be made by the nearest one above it. */
async function assertWritable(folder: string): Promise<void> {
  // With the slash, a file in the folder's place fails too.
  await access(`${folder}/`, constants.W_OK | constants.X_OK).catch((error) => {
    if (error.code === "ENOENT") return assertWritable(dirname(folder));
    throw diskFailure("write in", folder, error);
  });
}
