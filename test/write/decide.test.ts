// The decision is a pure function, so every reason to reconcile is tried here without a server.
import { expect, test } from "vitest";
import { KeysUnknown } from "../../src/capture/keys-unknown.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { MvccSnapshot } from "../../src/postgres/snapshot.js";
import { decide, describeDecision, doubtAfter } from "../../src/write/decide.js";

/** Transaction 15 is still open. */
const SNAPSHOT = new MvccSnapshot("10:20:15");
const ANALYSIS = {
  definition: "a",
  columns: [{ name: "id" }],
  key: [0],
  fingerprint: {},
  relations: [],
  rules: [],
  blindSpots: [],
  timeZone: "UTC",
};
const REDEFINED = { analysis: { ...ANALYSIS, definition: "b" } };
const WINDOW = { config: { mode: "window", keep: "current" } };
const DRIFT = { phase: { kind: "following", drift: "replaced" } };
const GAP = { coverage: { unpublished: [], gap: { reason: "a gap" } } };
const UNKNOWN = { changes: { unknown: { reason: "unknown keys" } } };

function facts(...parts) {
  const plain = {
    config: { mode: "cdc", keep: "current" },
    request: {},
    phase: { kind: "following" },
    analysis: ANALYSIS,
    cursor: { analysis: ANALYSIS, awaited: [] },
    coverage: { unpublished: [] },
    changes: { keys: 1 },
  };
  return Object.assign(plain, ...parts);
}

test.each([
  ["changed keys", [], "incremental: keys"],
  ["a new table", [{ phase: { kind: "new" } }, GAP], "initial: all"],
  ["a staged load, which ignores --full", [{ phase: { kind: "loading" }, request: { full: true } }], "initial: keys"],
  ["a staged load with a gap", [{ phase: { kind: "loading" } }, GAP], "initial: all"],
  ["--full", [{ request: { full: true } }], "reconcile: all, audited, --full was given"],
  [
    "--where",
    [{ request: { full: true, where: "x" } }],
    "reconcile: keys backfill, audited, --full was given, with --where",
  ],
  ["--where with a gap", [{ request: { full: true, where: "x" } }, GAP], "reconcile: all, audited, a gap"],
  ["drift", [DRIFT, GAP], "reconcile: all, audited, replaced"],
  ["mode: full", [{ config: { mode: "full" } }], "reconcile: all, its mode is full"],
  ["another query", [REDEFINED, GAP], "reconcile: all, its query or its configuration changed"],
  [
    "a TRUNCATE, before its DDL",
    [REDEFINED, { changes: { truncated: true, unknown: { reason: "emptied" } } }],
    "reconcile: all, emptied",
  ],
  ["a blind spot", [{ analysis: { ...ANALYSIS, blindSpots: [{ reason: "the clock" }] } }], "reconcile: all, the clock"],
  [
    "an unpublished source",
    [{ coverage: { unpublished: [{ reason: "unpublished" }] } }],
    "reconcile: all, unpublished",
  ],
  ["unknown keys", [UNKNOWN], "reconcile: all, unknown keys"],
  ["an awaited transaction that is open", [{ cursor: { analysis: ANALYSIS, awaited: [15] } }], "incremental: keys"],
  [
    "one that has ended",
    [{ cursor: { analysis: ANALYSIS, awaited: [12] } }],
    "reconcile: all, a transaction that was open",
  ],
  [
    "a column that returns",
    [
      {
        analysis: { ...ANALYSIS, columns: [{ name: "id" }, { name: "v" }] },
        schema: { conversion: { sources: ["id", "v"] } },
      },
    ],
    "reconcile: all, the new column v continues",
  ],
  ["an earlier attempt", [{ doubt: { reason: "damaged", audit: true } }], "reconcile: all, audited, damaged"],
  ["a window, whatever the slot says", [WINDOW, GAP, UNKNOWN], "window: window"],
  ["a window with another query, which deletes no history", [WINDOW, REDEFINED], "reconcile: source window, its query"],
  ["nor does drift", [WINDOW, DRIFT], "reconcile: source window, audited, replaced"],
  [
    "with no key, it cannot take more",
    [WINDOW, DRIFT, { analysis: { ...ANALYSIS, key: [] } }],
    "reconcile: window, audited",
  ],
  ["only --full does", [WINDOW, { request: { full: true } }], "reconcile: all, audited"],
])("%s", (_, parts, expected) => {
  const decision = decide(facts(...parts), SNAPSHOT);
  const { strategy, reason } = describeDecision(facts(...parts), decision);
  const told = `${strategy}: ${[decision.steps.join(" "), decision.audit && "audited", reason].filter(Boolean).join(", ")}`;
  expect(reason ? told.slice(0, expected.length) : told).toBe(expected);
});

test("to verify, only what the slot shows excuses a difference", () => {
  expect(decide(facts(DRIFT, GAP), SNAPSHOT, true).steps).toEqual(["keys"]);
  expect(decide(facts(DRIFT, GAP, UNKNOWN), SNAPSHOT, true)).toMatchObject({
    steps: ["all"],
    reason: { reason: "unknown keys" },
  });
});

test("a failed attempt leads to a reconcile only where that can succeed, and loses nothing", () => {
  const [byKey, damage] = [{ steps: ["keys"] }, new Pg2DeltaError("DAMAGED_FILE", "damaged")];
  expect(doubtAfter(facts(), byKey, new KeysUnknown({ reason: "unknown" }))).toEqual({ reason: "unknown" });
  expect(doubtAfter(facts(), byKey, damage)).toEqual({ reason: "damaged", audit: true });
  expect(doubtAfter(facts(), { steps: ["all"], audit: true }, damage)).toBeUndefined();
  expect(doubtAfter(facts(WINDOW), { steps: ["window"] }, damage)).toBeUndefined();
  expect(doubtAfter(facts({ config: { mode: "cdc", keep: "history" } }), byKey, damage)).toBeUndefined();
  expect(doubtAfter(facts(), byKey, new Pg2DeltaError("STORAGE_ERROR", "unreachable"))).toBeUndefined();
});
