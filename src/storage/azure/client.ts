/** Finds a container's address and credentials, in the variables that Azure's own tools and delta-rs read. */
import type { ContainerClient } from "@azure/storage-blob";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { optionalSdk } from "../optional-sdk.js";

/** The newest releases that run on Node 20. */
const PACKAGES = "@azure/storage-blob@12.32.0 @azure/identity@4.13.1";

const OPTIONS = { retryOptions: { maxTries: 1 } };

export interface ContainerAddress {
  /** As the user wrote it. */
  url: string;
  container: string;
  /** Only an abfss:// URL names them. */
  account?: string;
  host?: string;
}

/** Each run opens the lake anew, and a watch must not ask for a new token each time. */
const clients = new Map<string, ContainerClient>();

export async function containerClient(address: ContainerAddress): Promise<ContainerClient> {
  const { env } = process;
  const settings = {
    connectionString: env.AZURE_STORAGE_CONNECTION_STRING,
    account: address.account ?? (env.AZURE_STORAGE_ACCOUNT_NAME || env.AZURE_STORAGE_ACCOUNT),
    endpoint: env.AZURE_STORAGE_ENDPOINT,
    key: env.AZURE_STORAGE_ACCOUNT_KEY || env.AZURE_STORAGE_KEY,
    signature: env.AZURE_STORAGE_SAS_TOKEN,
  };
  const id = JSON.stringify([address, settings]);
  const client = clients.get(id) ?? (await newClient(address, settings));
  clients.set(id, client);
  return client;
}

async function newClient(
  { url, container, account: named, host }: ContainerAddress,
  { connectionString, account, endpoint, key, signature }: Record<string, string | undefined>,
): Promise<ContainerClient> {
  const { ContainerClient, StorageSharedKeyCredential } = await installed(() => import("@azure/storage-blob"));
  const invalid = (problem: string, remedy: string): Pg2DeltaError =>
    new Pg2DeltaError("CONFIG_INVALID", `cannot open ${url}: ${problem}`, { remedy });

  if (connectionString) {
    let client: ContainerClient;
    try {
      client = new ContainerClient(connectionString, container, OPTIONS);
    } catch (error) {
      throw invalid(
        `AZURE_STORAGE_CONNECTION_STRING is not valid: ${messageOf(error)}`,
        "Copy the whole string from the storage account's access keys, and quote it in the shell.",
      );
    }
    if (!named || client.accountName === named) return client;
    throw invalid(
      `AZURE_STORAGE_CONNECTION_STRING is for the account ${client.accountName}, not ${named}`,
      "Give that account's string, or unset the variable.",
    );
  }

  if (!account) {
    throw invalid(
      "no storage account is named",
      "Set AZURE_STORAGE_ACCOUNT_NAME, or write abfss://container@account.dfs.core.windows.net/prefix.",
    );
  }
  // Every account also answers the Blob API, at a host of its own.
  const service = endpoint || `https://${host?.replace(".dfs.", ".blob.") ?? `${account}.blob.core.windows.net`}`;
  if (!/^https?:\/\//.test(service) || !URL.canParse(service)) {
    throw invalid(
      `${service} is not a URL`,
      "Correct the account's name, or write AZURE_STORAGE_ENDPOINT as https://host.",
    );
  }
  const base = `${service.replace(/\/+$/, "")}/${container}`;
  if (key) return new ContainerClient(base, new StorageSharedKeyCredential(account, key), OPTIONS);
  if (signature) return new ContainerClient(`${base}?${signature.replace(/^\?/, "")}`, undefined, OPTIONS);
  if (base.startsWith("http:")) {
    throw invalid("a token cannot be sent over http://", "Set AZURE_STORAGE_ACCOUNT_KEY, or use an https:// endpoint.");
  }
  const { DefaultAzureCredential } = await installed(() => import("@azure/identity"));
  return new ContainerClient(base, new DefaultAzureCredential(), OPTIONS);
}

/** The SDK is several times the size of everything else, so it is an optional peer dependency. */
function installed<T>(load: () => Promise<T>): Promise<T> {
  return optionalSdk(load, "a lake on Azure needs Microsoft's SDK", PACKAGES);
}
