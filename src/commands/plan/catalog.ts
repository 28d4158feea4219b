import type { Config } from "../../config/schema.js";
import { asPg2DeltaError, hasCode, type Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import { surveyEntries } from "../../tables/glue/entries.js";
import { plural } from "../../units.js";
import type { Checklist } from "./checks.js";

/** It gives only warnings, since a sync goes on without the catalog. */
export async function checkCatalog(list: Checklist, config: Config, runtime: Runtime): Promise<void> {
  const warn = ({ message, remedy = "" }: Pg2DeltaError): Promise<void> =>
    list.run("catalog", () => ({ message, remedy }));
  try {
    const { database, missing, refusals } = await surveyEntries(config, runtime);
    const news = missing > 0 ? `, and a sync will add ${plural(missing, "table")} to it` : "";
    await list.run("catalog", () => `the Glue database ${database} can be read${news}`);
    for (const refusal of refusals) await warn(refusal);
  } catch (error) {
    if (hasCode(asPg2DeltaError(error), "ABORTED", "INTERNAL")) throw error;
    await warn(asPg2DeltaError(error));
  }
}
