import type { Storage } from "../../storage/storage.js";
import { LAST_CHECKPOINT, listLog } from "./files.js";

/** Whether the folder holds a Delta log, without reading it. */
export async function isTable(storage: Storage): Promise<boolean> {
  if (await storage.stat(LAST_CHECKPOINT)) return true;
  for await (const _ of listLog(storage)) return true;
  return false;
}
