/** The library. It never prints or exits: pass a `logger` and a `signal`, and catch `Pg2DeltaError`. */

export { type DropOptions, type DropReport, drop } from "./commands/drop.js";
export { type PlanOptions, type PlanReport, plan } from "./commands/plan/plan.js";
export { type StagedTableReport, type StageOptions, type StageReport, stage } from "./commands/stage.js";
export { status } from "./commands/status.js";
export { sync } from "./commands/sync.js";
export type { TableVerification, VerifyReport } from "./commands/verify/report.js";
export { type VerifyOptions, verify } from "./commands/verify/verify.js";
export { type WatchOptions, watch } from "./commands/watch.js";
export { defineConfig, loadConfig } from "./config/load.js";
export type { Config, ConfigInput } from "./config/schema.js";
export type { HistoryEntry } from "./delta/log/history.js";
export type { DataType, StructField, StructType } from "./delta/log/schema.js";
export type { OptimizeOptions } from "./delta/maintenance/optimize.js";
export type { VacuumResult } from "./delta/maintenance/vacuum.js";
export type { MergeCounts } from "./delta/merge/merge.js";
export type { Changes, InputRow, NewTable } from "./delta/merge/object-rows.js";
export type { Row, RowOptions } from "./delta/read/rows.js";
export type { Value } from "./delta/schema/value.js";
export { DeltaTable } from "./delta/table.js";
export { type ErrorCode, Pg2DeltaError } from "./errors.js";
export type { Alert, Freshness, StatusReport } from "./health/report.js";
export { LoadFailure, type LoadOptions, type LoadReport, load } from "./load/run.js";
export { type LoadStatus, loadStatus } from "./load/status.js";
export type { Logger, Progress, Runtime } from "./runtime.js";
export type { Storage } from "./storage/storage.js";
export type { SyncOptions } from "./sync/coordinator.js";
export { type Strategy, SyncError, type SyncReport, type TableReport } from "./sync/report.js";
