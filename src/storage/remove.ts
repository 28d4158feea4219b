import type { Storage } from "./storage.js";

export async function removeFiles(storage: Storage, unwanted = (_: string): boolean => true): Promise<void> {
  const paths: string[] = [];
  for await (const { path } of storage.list("", { recursive: true })) if (unwanted(path)) paths.push(path);
  for (const path of paths) await storage.delete(path);
  await storage.removeEmptyFolders?.();
}
