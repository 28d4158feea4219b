/** The library. It never prints or exits: pass a `logger` and a `signal`, and catch `Pg2DeltaError`. */

export { defineConfig, loadConfig } from "./config/load.js";
export type { Config, ConfigInput } from "./config/schema.js";
export type { HistoryEntry } from "./delta/history.js";
export type { MergeCounts } from "./delta/merge/merge.js";
export type { OptimizeOptions } from "./delta/optimize.js";
export type { Row, RowOptions } from "./delta/rows.js";
export type { DataType, StructField, StructType } from "./delta/schema.js";
export { DeltaTable } from "./delta/table.js";
export type { VacuumResult } from "./delta/vacuum.js";
export type { Value } from "./delta/value.js";
export type { Changes, InputRow, NewTable } from "./delta/write-rows.js";
export { type ErrorCode, Pg2DeltaError } from "./errors.js";
export { monitoredSync as sync } from "./health/monitored-sync.js";
export { type MonitoredWatchOptions as WatchOptions, monitoredWatch as watch } from "./health/monitored-watch.js";
export type { Alert, Freshness, StatusReport } from "./health/report.js";
export { status } from "./health/status.js";
export type { TableVerification, VerifyReport } from "./health/verify/report.js";
export { type VerifyOptions, verify } from "./health/verify/verify.js";
export { LoadFailure, type LoadOptions, type LoadReport, type LoadStatus, load, loadStatus } from "./load/index.js";
export type { Logger, Progress, Runtime } from "./runtime.js";
export type { Storage } from "./storage/storage.js";
export { type DropOptions, type DropReport, drop } from "./sync/drop.js";
export { type PlanOptions, type PlanReport, plan } from "./sync/plan/index.js";
export { type Strategy, SyncError, type SyncReport, type TableReport } from "./sync/report.js";
export type { SyncOptions } from "./sync/run.js";
