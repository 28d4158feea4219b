/**
 * postgres/ speaks to the server: connections, the catalog, snapshots, slots, both decoders and binary COPY. It knows
 * nothing of tables' configuration or of the lake. https://www.postgresql.org/docs/current/protocol.html
 */

import { randomUUID } from "node:crypto";
import type { Writable } from "node:stream";
import pg from "pg";
import copyStreams from "pg-copy-streams";
import { aborted, messageOf, Pg2DeltaError } from "../errors.js";
import { type Login, resolveAddress, type Target } from "./address.js";
import { watchAuthentication } from "./authentication.js";
import type { Block } from "./copy/rows.js";
import { CopyOut, thriftySocket } from "./copy/stream.js";
import { connectionFailure, sqlState, statementFailure } from "./failures.js";
import { refuseTransactionPooler } from "./pooler.js";
import { literal } from "./sql.js";

const OLDEST_VERSION = 14;

/** How values print must not depend on the role's or the database's settings, and our time-outs are our own. */
const SESSION_SETTINGS = `
  set client_encoding = 'UTF8'; set timezone = 'UTC'; set datestyle = 'ISO, YMD'; set intervalstyle = 'postgres';
  set extra_float_digits = 3; set bytea_output = 'hex'; set xmlbinary = 'base64';
  set standard_conforming_strings = on; set array_nulls = on; set quote_all_identifiers = off;
  set transform_null_equals = off; set row_security = off; set client_min_messages = warning;
  set exit_on_error = off; set gin_fuzzy_search_limit = 0; set debug_print_parse = off; set debug_print_plan = off;
  set default_transaction_read_only = off; set default_transaction_isolation = 'read committed';
  set statement_timeout = 0; set lock_timeout = '30s'; set idle_in_transaction_session_timeout = '10min';
  set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 6; set jit = off;
  select set_config(name, '0', false)
  from unnest(array['idle_session_timeout', 'transaction_timeout']) as name
  where current_setting(name, true) <> '0'`;

export interface ConnectOptions {
  /** Aborting cuts the connection, which rolls back whatever is open. */
  signal?: AbortSignal;
  /** More statements to set the session up with. */
  settings?: string;
}

/** One session. Every failure leaves as a `Pg2DeltaError`; `sqlState` finds the server's code in it. */
export class Connection {
  /** Who and where, without the password. */
  readonly label: string;
  /** The server process behind this connection. */
  pid = 0;
  /** The server's major version. */
  version = 0;
  /** The database's. */
  encoding = "";
  /** Set by `readServer` if the server refuses to tell WAL positions. */
  hidesWal = false;
  /** As set for the session; `openSource` sets others. */
  timeZone = "UTC";
  lockTimeoutMs = 30_000;
  /** Spent waiting for the answers to queries, and for the rows of a COPY. */
  waitedMs = 0;
  readonly #client: pg.Client;
  readonly #target: Target;
  readonly #options: ConnectOptions;
  readonly #prepared = new Map<string, { name: string; text: string }>();
  #failure: Pg2DeltaError | undefined;
  #running = 0;
  /** The statement last sent; the next waits for it, since the driver takes one at a time. */
  #last: Promise<unknown> = Promise.resolve();
  #detach: () => void = () => {};

  private constructor(target: Target, label: string, options: ConnectOptions, password = target.password) {
    this.#client = new pg.Client({ ...target, password, stream: thriftySocket });
    this.#target = target;
    this.#options = options;
    this.label = label;
    this.#client.on("error", (error) => {
      this.#failure ??= statementFailure(error, label);
    });
  }

  /** Connects as libpq would; a string is a URL. */
  static async open(login: Login | string | undefined, options: ConnectOptions = {}): Promise<Connection> {
    const { label, attempts } = resolveAddress(typeof login === "object" ? login : { url: login });
    const connection = await Connection.#connect(attempts, label, options);
    return connection.#setUp(async () => {
      // A pooler announces a process id of its own making.
      if (connection.pid === (connection.#client as unknown as { processID: number }).processID) return;
      await refuseTransactionPooler(connection, () => Connection.#connect([connection.#target], label, options));
    });
  }

  /** Another connection like this one. The way in is known, and was checked for a pooler. */
  async openAnother(): Promise<Connection> {
    const { timeZone, lockTimeoutMs } = this;
    const options = {
      ...this.#options,
      settings: `${this.#options.settings ?? ""}; set timezone = ${literal(timeZone)}`,
    };
    const another = await Connection.#connect([this.#target], this.label, options);
    return Object.assign(await another.#setUp(), { timeZone, lockTimeoutMs });
  }

  /** Runs one command of the replication protocol, on a connection of its own. */
  async replicationCommand<Row>(command: string): Promise<Row[]> {
    const target = { ...this.#target, replication: "database" };
    const sender = await Connection.#connect([target], this.label, this.#options);
    return sender.query<Row>(command).finally(() => sender.close());
  }

  static async #connect(targets: Target[], label: string, options: ConnectOptions): Promise<Connection> {
    const { signal } = options;
    const [{ passwordCommand }] = targets;
    // Before connecting, so that a slow command is not taken for a slow server.
    const password =
      passwordCommand && (await (await import("./password-command.js")).passwordFrom(passwordCommand, signal));
    let failure: unknown;
    for (const target of targets) {
      if (signal?.aborted) throw whyAborted(signal);
      const connection = new Connection(target, label, options, password);
      connection.#abortOn(signal);
      const way = { label, encrypted: Boolean(target.ssl) };
      let refused: Pg2DeltaError | undefined;
      const finish = watchAuthentication(connection.#client.connection, target.demand, way, (error) => {
        refused ??= error;
        connection.destroy(error);
      });
      try {
        await connection.#client.connect();
        finish();
        if (refused) throw refused;
        return connection;
      } catch (error) {
        if (refused) throw refused;
        connection.destroy(connectionFailure(error, target, label));
        const aboutTls = /SSL|TLS/.test(messageOf(error));
        if (!(aboutTls && failure)) failure = error;
        if (!aboutTls && sqlState(error) !== "28000") break;
      }
    }
    throw signal?.aborted ? whyAborted(signal) : connectionFailure(failure, targets[0], label);
  }

  /** `check` comes before any SET, which a transaction pooler would pass on to its other clients. */
  async #setUp(check?: () => Promise<void>): Promise<Connection> {
    try {
      const { pid, encoding, version } = await this.one<{ pid: number; encoding: string; version: number }>(`
        select pg_backend_pid() as pid, current_setting('server_encoding') as encoding,
               current_setting('server_version_num')::int / 10000 as version`);
      if (version < OLDEST_VERSION) {
        throw new Pg2DeltaError("SERVER_UNSUITABLE", `Postgres ${version} is too old`, {
          remedy: `Upgrade the server to ${OLDEST_VERSION} or later.`,
        });
      }
      this.pid = pid;
      this.version = version;
      this.encoding = encoding;
      await check?.();
      await this.query(`${SESSION_SETTINGS}; ${this.#options.settings ?? ""}`);
      return this;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Why the connection can no longer be used, if so. */
  get failure(): Pg2DeltaError | undefined {
    return this.#failure;
  }

  get idle(): boolean {
    return this.#running === 0;
  }

  /** Without parameters `sql` may hold several statements, and the rows are those of the last that has columns. */
  async query<Row = Record<string, unknown>>(sql: string, parameters?: unknown[]): Promise<Row[]> {
    const result = await this.#run(() => this.#timed(this.#client.query(sql, parameters)));
    const results = [result].flat();
    return (results.findLast(({ fields }) => fields.length > 0) ?? results[results.length - 1]).rows;
  }

  async one<Row = Record<string, unknown>>(sql: string, parameters?: unknown[]): Promise<Row> {
    return (await this.query<Row>(sql, parameters))[0];
  }

  /**
   * For a statement that is sent for each table or turn, and takes longer to plan than to run. A parameter that is
   * written with its type, as `$1::oid[]`, is hidden from the planner, which would otherwise plan again for each value.
   */
  async prepared<Row = Record<string, unknown>>(sql: string, values: unknown[] = []): Promise<Row[]> {
    const statement = this.#prepared.get(sql) ?? {
      // A pooler may hand on a session in which an earlier client left its statements.
      name: `pg2delta ${randomUUID()}`,
      text: sql.replace(/\$\d+(::\w+(\[\])?)/g, "(select $&)$1"),
    };
    this.#prepared.set(sql, statement);
    return (await this.#run(() => this.#timed(this.#client.query({ ...statement, values })))).rows;
  }

  /** Runs exactly one statement; returns its columns, and the messages that the server sent meanwhile. */
  async describe(sql: string, parameters: unknown[] = []): Promise<{ fields: pg.FieldDef[]; notices: string[] }> {
    const notices: string[] = [];
    const collect = (notice: { detail?: string }): number => notices.push(notice.detail ?? "");
    const statement = { text: sql, values: parameters, queryMode: "extended" };
    this.#client.on("notice", collect);
    try {
      return { fields: (await this.#run(() => this.#client.query(statement))).fields, notices };
    } finally {
      this.#client.off("notice", collect);
    }
  }

  /** Runs `work` in a transaction that is committed if it returns and rolled back if it throws. */
  async transaction<T>(work: () => Promise<T>): Promise<T> {
    return this.#enclose("begin", work, "commit", "rollback");
  }

  /** Runs `work` so that its failure leaves the open transaction usable. */
  async savepoint<T>(work: () => Promise<T>): Promise<T> {
    return this.#enclose("savepoint step", work, "release step", "rollback to step; release step");
  }

  /**
   * Streams a binary `COPY … TO STDOUT`. A block is valid until the next is asked for. If the reader stops early,
   * `cancel` spares reading the rest.
   */
  copyOut(sql: string, cancel?: () => Promise<void>): AsyncGenerator<Block> {
    const copy = new CopyOut();
    return copy.read(
      () => this.#run(() => copy.run(this.#client, sql)),
      (next) => this.#timed(next),
      cancel,
    );
  }

  /** Runs a `COPY … FROM STDIN`; `feed` writes to the stream and resolves when it has finished. */
  async copyIn(sql: string, feed: (stream: Writable) => Promise<void>): Promise<void> {
    await this.#run(() => feed(this.#client.query(copyStreams.from(sql))), true);
  }

  /** Cuts the connection now. Whatever is running, and whatever comes later, fails with `reason`. */
  destroy(reason: Pg2DeltaError): void {
    this.#failure ??= reason;
    this.#detach();
    this.#client.connection.stream.destroy();
  }

  async close(): Promise<void> {
    this.#detach();
    if (this.#failure) this.#client.connection.stream.destroy();
    else await this.#client.end().catch(() => {});
  }

  async #run<T>(statement: () => Promise<T>, mayFailElsewhere = false): Promise<T> {
    if (this.#failure) throw this.#failure;
    this.#running++;
    try {
      const result = this.#last.then(statement);
      this.#last = result.catch(() => {});
      return await result;
    } catch (error) {
      if (this.#failure) throw this.#failure;
      throw mayFailElsewhere && !sqlState(error) ? error : statementFailure(error, this.label);
    } finally {
      this.#running--;
    }
  }

  async #timed<T>(answer: Promise<T>): Promise<T> {
    const began = performance.now();
    try {
      return await answer;
    } finally {
      this.waitedMs += performance.now() - began;
    }
  }

  async #enclose<T>(begin: string, work: () => Promise<T>, commit: string, rollback: string): Promise<T> {
    await this.query(begin);
    try {
      const result = await work();
      await this.query(commit);
      return result;
    } catch (error) {
      await this.query(rollback).catch(() => {});
      throw error;
    }
  }

  #abortOn(signal: AbortSignal | undefined): void {
    const cut = (): void => this.destroy(whyAborted(signal));
    signal?.addEventListener("abort", cut);
    this.#detach = () => signal?.removeEventListener("abort", cut);
  }
}

function whyAborted(signal: AbortSignal | undefined): Pg2DeltaError {
  return signal?.reason instanceof Pg2DeltaError ? signal.reason : aborted();
}

/** Opens a connection for the length of `work`. */
export async function withConnection<T>(
  login: Login | string | undefined,
  options: ConnectOptions,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = await Connection.open(login, options);
  try {
    return await work(connection);
  } finally {
    await connection.close();
  }
}
