import { expect } from "vitest";
import { rowsOf } from "../../src/columnar/batch.js";
import { textAt } from "../../src/columnar/values.js";
import { readCommit } from "../../src/delta/log/files.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { DataFile } from "../../src/delta/read/data-file.js";
import { allIndexes, layoutOf } from "../../src/delta/schema/layout.js";

/** One version's changes as objects of text, read as the protocol says. It fails on a commit that the protocol forbids. */
export async function changesAt(storage, version) {
  const [snapshot, actions] = [await loadSnapshot(storage, version), await readCommit(storage, version)];
  const cdc = actions.flatMap((action) => action.cdc ?? []);
  const [added, removed] = ["add", "remove"].map((kind) =>
    actions.flatMap((action) => (action[kind]?.dataChange ? action[kind] : [])),
  );
  expect(cdc.length > 0 || added.length === 0 || removed.length === 0, `version ${version} needs cdc`).toBe(true);

  const layout = layoutOf(snapshot);
  layout.fields.push({ name: "_change_type", type: { kind: "string" } });
  const changes = [];
  for (const file of cdc.length > 0 ? cdc : [...added, ...removed]) {
    for await (const batch of new DataFile({ storage, snapshot, layout }, file).liveRows(allIndexes(layout))) {
      for (let row = 0; row < rowsOf(batch); row++) {
        const change = Object.fromEntries(
          layout.fields.map(({ name, type }, at) => [name, textAt(type, batch[at], row)]),
        );
        change._change_type ??= added.includes(file) ? "insert" : "delete";
        changes.push(change);
      }
    }
  }
  return changes;
}
