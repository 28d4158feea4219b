import { join } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { Pg2DeltaError } from "pg2delta";
import { findPrograms } from "./programs.js";
import type { Project } from "./project.js";
import type { ClientName } from "./server.js";
import type { Invocation } from "./subprocess.js";

/** How to run one of the machine's client programs against `url`, with no password on its command line. */
export async function clientInvocation(
  { folder }: Project,
  name: ClientName,
  { url, major, programs }: { url: string; major: number; programs?: string },
): Promise<Invocation> {
  const find = (accepts: (found: number) => boolean): ReturnType<typeof findPrograms> =>
    findPrograms(folder, { names: [name], accepts, prefer: programs });
  // The server's own version first: a newer pg_dump writes settings that the server does not know.
  const found = (await find((it) => it === major)) ?? (await find((it) => it > (name === "psql" ? 0 : major)));
  if (!found) {
    throw new Pg2DeltaError("NOT_FOUND", `found no ${name} for Postgres ${major}`, {
      remedy: `Install the client programs of Postgres ${major}, or name their folder in PG_BIN.`,
    });
  }
  const { rest, password } = splitPassword(url);
  // pg_restore only turns a backup into SQL here; psql runs that.
  const args = name === "pg_restore" ? [] : ["--dbname", rest];
  return { file: join(found.folder, name), args, env: { ...process.env, ...(password && { PGPASSWORD: password }) } };
}

export function splitPassword(url: string): { rest: string; password: string | undefined } {
  let password: string | undefined;
  const take = (kept: string, found: string): string => {
    password = percentDecode(found);
    return kept;
  };
  const rest = url
    .replace(/^(\w+:\/\/[^:/?]*):([^/?]*)@/, (_, user, found) => take(`${user}@`, found))
    .replace(/([?&])password=([^&]*)&?/, (_, separator, found) => take(separator, found))
    .replace(/[?&]$/, "");
  return { rest, password };
}
