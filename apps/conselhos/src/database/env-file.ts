import { existsSync } from "node:fs";
import { join } from "node:path";
import { parse } from "dotenv";
import { readUtf8 } from "pg2delta/kit";
import { writePrivateText } from "./files.js";
import type { Project } from "./project.js";

export const URL_VARIABLE = "CONSELHOS_DATABASE_URL";

// pg2delta.yaml finds the private database through .env, where users put their own URL too. A second copy of the
// line that we wrote tells the two apart, even after the user edits the first or deletes data/.
const OUR_COPY = "CONSELHOS_PRIVATE_URL";
const COMMENT = `# Written by conselhos. To use a database of your own, change ${URL_VARIABLE} alone.`;

function read({ folder }: Project): { path: string; text: string; values: Record<string, string | undefined> } {
  const path = join(folder, ".env");
  const text = existsSync(path) ? readUtf8(path) : "";
  return { path, text, values: parse(text) };
}

/** The URL that the user gave, in the environment or in .env. */
export function suppliedUrl(project: Project): string | undefined {
  const { values } = read(project);
  const url = process.env[URL_VARIABLE] || values[URL_VARIABLE];
  return url && url !== values[OUR_COPY] ? url : undefined;
}

/** Makes .env name the private database, or none. Every line of the user's stays, a URL of theirs included. */
export async function publishUrl(project: Project, url: string | undefined): Promise<void> {
  const { path, text, values } = read(project);
  if (values[URL_VARIABLE] === url && values[OUR_COPY] === url) return;
  if (values[URL_VARIABLE] && values[URL_VARIABLE] !== values[OUR_COPY]) return;
  const ours = (line: string): boolean =>
    line.trim() === COMMENT || [URL_VARIABLE, OUR_COPY].some((name) => name in parse(line));
  const kept = text
    ? text
        .replace(/\n$/, "")
        .split("\n")
        .filter((line) => !ours(line))
    : [];
  const added = url ? [COMMENT, `${URL_VARIABLE}=${url}`, `${OUR_COPY}=${url}`] : [];
  await writePrivateText(path, [...kept, ...added].map((line) => `${line}\n`).join(""));
}
