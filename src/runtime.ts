/** Where an operation reports. The library never prints; pino's loggers and `console` both fit. */
export interface Logger {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
}

export interface Progress {
  /** What is being worked on: a table's or a file's name. */
  task: string;
  unit: "rows" | "bytes";
  done: number;
  /** An estimate; absent when unknown. */
  total?: number;
  finished?: boolean;
}

/** What every long operation accepts from its caller. */
export interface Runtime {
  logger?: Logger;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}
