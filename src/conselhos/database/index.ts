import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";

/** The URL of the council database. */
export async function councilDatabaseUrl(_runtime: Runtime): Promise<string> {
  const url = process.env.CONSELHOS_DATABASE_URL;
  if (url) return url;
  throw new Pg2DeltaError("CONFIG_INVALID", "there is no council database", { remedy: "Set CONSELHOS_DATABASE_URL." });
}
