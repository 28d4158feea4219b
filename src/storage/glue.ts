/**
 * One database of the AWS Glue Data Catalog.
 * https://docs.aws.amazon.com/glue/latest/dg/aws-glue-api-catalog-tables.html
 */
import type { Glue, Table, TableInput } from "@aws-sdk/client-glue";
import { aborted, type ErrorCode, messageOf, Pg2DeltaError } from "../errors.js";
import { SECOND } from "../units.js";
import { optionalSdk } from "./optional-sdk.js";

export type { Column as GlueColumn, Table as GlueEntry, TableInput as GlueInput } from "@aws-sdk/client-glue";

export interface GlueOptions {
  database: string;
  endpoint?: string;
  region?: string;
}

/** A release that runs on Node 20. */
const PACKAGE = "@aws-sdk/client-glue@3.1178.0";

const MOST_ATTEMPTS = 5;

/** Someone changed, made or deleted the entry since it was read. */
const LOST_RACE = /^(ConcurrentModification|VersionMismatch|AlreadyExists|EntityNotFound)Exception$/;

const CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to valid credentials.";
const RIGHTS = "Grant glue:GetTable, GetTables, CreateTable, UpdateTable and DeleteTable on that database.";

/** By the error's name and message; the first match wins. */
const FAILURES: [RegExp, ErrorCode, string][] = [
  [/^EntityNotFound/, "CONFIG_INVALID", "Create that database in Glue, or correct catalog.glue.database and region."],
  [/^AccessDenied/, "PERMISSION_DENIED", RIGHTS],
  [/^(CredentialsProvider|UnrecognizedClient|InvalidSignature|ExpiredToken)/, "PERMISSION_DENIED", CREDENTIALS],
  [/Region is missing/, "CONFIG_INVALID", "Set catalog.glue.region, or AWS_REGION."],
  [/^(InvalidInput|Validation)/, "CONFIG_INVALID", "Rename or leave out what Glue refuses."],
];

/** A client holds its credentials and its connections, so it is made once. */
const clients = new Map<string, Glue>();

export class GlueDatabase {
  readonly name: string;
  readonly #client: Glue;
  readonly #options: { abortSignal?: AbortSignal };

  private constructor(name: string, client: Glue, signal: AbortSignal | undefined) {
    this.name = name;
    this.#client = client;
    this.#options = { abortSignal: signal };
  }

  static async open({ database, endpoint, region }: GlueOptions, signal?: AbortSignal): Promise<GlueDatabase> {
    const sdk = await optionalSdk(() => import("@aws-sdk/client-glue"), "catalog.glue needs AWS's Glue SDK", PACKAGE);
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const settings = Object.entries(process.env).filter(([variable]) => variable.startsWith("AWS_"));
    const id = JSON.stringify([endpoint, region, settings]);
    const requestHandler = { connectionTimeout: 5 * SECOND, socketTimeout: 15 * SECOND };
    const client = clients.get(id) ?? new sdk.Glue({ endpoint, region, requestHandler });
    clients.set(id, client);
    return new GlueDatabase(database.toLowerCase(), client, signal);
  }

  async entries(): Promise<Table[]> {
    const entries: Table[] = [];
    let NextToken: string | undefined;
    do {
      const request = this.#client.getTables({ DatabaseName: this.name, NextToken }, this.#options);
      const page = await request.catch((error) => this.#fail("list the entries", error));
      entries.push(...(page.TableList ?? []));
      NextToken = page.NextToken;
    } while (NextToken);
    return entries;
  }

  /**
   * Makes an entry what `decide` answers to the one that is there. If someone else changes it meanwhile, `decide` is
   * asked again.
   */
  async change(name: string, decide: (found?: Table) => Promise<TableInput | "keep" | "delete">): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const found = await this.#read(name);
      const wanted = await decide(found);
      if (wanted === "keep") return;
      try {
        return void (await this.#write(name, found, wanted));
      } catch (error) {
        const kind = (error as Error).name;
        // With no entry, what is not found is the database.
        const lostRace = LOST_RACE.test(kind) && (found || kind !== "EntityNotFoundException");
        if (!lostRace || attempt === MOST_ATTEMPTS) this.#fail(`write ${name}`, error);
      }
    }
  }

  #read(Name: string): Promise<Table | undefined> {
    return this.#client.getTable({ DatabaseName: this.name, Name }, this.#options).then(
      (answer) => answer.Table,
      (error) => (error.name === "EntityNotFoundException" ? undefined : this.#fail(`read ${Name}`, error)),
    );
  }

  #write(Name: string, found: Table | undefined, wanted: TableInput | "delete"): Promise<unknown> {
    const DatabaseName = this.name;
    if (wanted === "delete") return this.#client.deleteTable({ DatabaseName, Name }, this.#options);
    if (!found) return this.#client.createTable({ DatabaseName, TableInput: wanted }, this.#options);
    // Glue would archive every update, and limits how many versions an account has.
    const request = { DatabaseName, TableInput: wanted, VersionId: found.VersionId, SkipArchive: true };
    return this.#client.updateTable(request, this.#options);
  }

  #fail(what: string, cause: unknown): never {
    if (this.#options.abortSignal?.aborted) throw aborted();
    const reason = `${(cause as Error).name}: ${messageOf(cause)}`;
    const [, code = "STORAGE_ERROR", remedy = "Check the network and catalog.glue.endpoint, then run again."] =
      FAILURES.find(([pattern]) => pattern.test(reason)) ?? [];
    const message = `cannot ${what} in the Glue database ${this.name}: ${reason.replace(/^Error: /, "")}`;
    throw new Pg2DeltaError(code, message, { remedy, cause });
  }
}
