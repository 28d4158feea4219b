import { rmSync } from "node:fs";
import { Pg2DeltaError } from "pg2delta";
import * as z from "zod/mini";
import { readIfPresent, writePrivateText } from "./files.js";
import { dataPath, type Project } from "./project.js";

/** The name of the private database, and of its superuser. */
export const NAME = "conselhos";

const common = { format: z.literal(1), major: z.int() };
const privateFields = {
  ...common,
  /** Names what lives outside the project's folder. */
  id: z.string().check(z.regex(/^[0-9a-f]+$/)),
  port: z.int(),
  password: z.string(),
  /** False until the first set-up has finished. From then on it may hold work that exists nowhere else. */
  ready: z.boolean(),
};
const recordSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("supplied"), ...common, address: z.string() }),
  z.object({ kind: z.literal("local"), ...privateFields, programs: z.string() }),
  z.object({ kind: z.literal("docker"), ...privateFields }),
]);

/** Which database a project uses: data/database.json. */
export type DatabaseRecord = z.output<typeof recordSchema>;
export type PrivateRecord = Exclude<DatabaseRecord, { kind: "supplied" }>;
export type LocalRecord = Extract<DatabaseRecord, { kind: "local" }>;

export function recordPath(project: Project): string {
  return dataPath(project, "database.json");
}

export function readRecord(project: Project): DatabaseRecord | undefined {
  const text = readIfPresent(recordPath(project));
  try {
    return text === undefined ? undefined : recordSchema.parse(JSON.parse(text), { jitless: true });
  } catch {
    // No cause: the parser's message quotes the file, which holds the password.
    throw new Pg2DeltaError("CONFIG_INVALID", `${recordPath(project)} is damaged, or was written by a newer version`, {
      remedy: "Put back a good copy of it. To start over, delete it and run `make reset`, which keeps the old files.",
    });
  }
}

export function readPrivateRecord(project: Project): PrivateRecord | undefined {
  const record = readRecord(project);
  return record?.kind === "supplied" ? undefined : record;
}

export function writeRecord(project: Project, record: DatabaseRecord): Promise<void> {
  return writePrivateText(recordPath(project), `${JSON.stringify(record, null, 2)}\n`);
}

export function removeRecord(project: Project): void {
  rmSync(recordPath(project), { force: true });
}

export function privateUrl({ password, port }: PrivateRecord, database = NAME): string {
  return `postgresql://${NAME}:${password}@127.0.0.1:${port}/${database}?sslmode=disable`;
}

export function unavailable(reason: string, remedy: string): Pg2DeltaError {
  return new Pg2DeltaError("NOT_FOUND", `this project's database is unavailable: ${reason}`, {
    remedy: `${remedy}\nNo other database is created in its place. To give it up: \`make reset\`, then \`make restore\`.`,
  });
}
