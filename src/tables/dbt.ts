/** What each run says of the dbt project. */
import { stampOf } from "../config/dbt/manifest.js";
import { readModels } from "../config/dbt/models.js";
import type { DbtConfig } from "../config/dbt/settings.js";
import { messageOf } from "../errors.js";
import type { Context } from "./context.js";

/** The stamp at which each manifest was last compared with its configuration. */
const compared = new WeakMap<DbtConfig, string>();

export function warnOfModels({ config, server, warnOnce }: Omit<Context, "saveScope">, dbt: DbtConfig): void {
  for (const { model } of config.tables) {
    for (const doubt of model?.doubts ?? []) warnOnce(doubt);
    if (model?.database && model.database !== server.database) {
      warnOnce(
        `the dbt manifest was compiled for the database ${model.database}, but its sources are read from ${server.database}`,
      );
    }
  }
  const stamp = stampOf(dbt.manifest);
  if (stamp === (compared.get(dbt) ?? dbt.stamp)) return;
  compared.set(dbt, stamp);
  const change = changeIn(dbt);
  if (change)
    warnOnce(
      `${dbt.manifest} has changed, and this process keeps the models that it read at its start. ${change}`,
      stamp,
    );
}

/** Nearly every dbt command writes the manifest, also for a developer's own branch, so a watch never takes it up unasked. */
function changeIn({ manifest, select, exclude, digest }: DbtConfig): string | undefined {
  try {
    const { dbt, models } = readModels({ manifest, select, exclude });
    if (dbt.digest === digest) return undefined;
    const refusal = [...models.values()].find(({ facts }) => facts.refusal)?.facts.refusal;
    return refusal ? `A restart would fail: ${refusal.message}. ${refusal.remedy}` : "Restart it to take the new ones.";
  } catch (error) {
    return `A restart would fail: ${messageOf(error)}`;
  }
}
