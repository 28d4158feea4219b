export { LoadFailure, type LoadOptions, type LoadReport, load } from "./run.js";
export type { FileReport } from "./source.js";
export { type LoadStatus, loadStatus, type MonthStatus, type SourceStatus } from "./status.js";
