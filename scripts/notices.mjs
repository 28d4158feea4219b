import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The licences of the packages that these source files belong to. Most ask to travel with every copy. */
export function notices(files) {
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  const heading = "The bundles in this folder hold code from these packages.";
  return `${[heading, ...[...folders].sort().map(noticeOf)].join(`\n\n${"-".repeat(80)}\n\n`)}\n`;
}

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), "utf8").trim();
  const filesLike = (pattern) => readdirSync(folder).filter((file) => pattern.test(file));
  const { name, version, license, author } = JSON.parse(read("package.json"));
  const texts = filesLike(/^(licen[cs]e|notice)/i).map(read);
  // A package with no such file has its licence at the end of its README, or only names it.
  const inReadme = filesLike(/^readme/i).flatMap((file) => /^#+ licen[cs]e.*/ims.exec(read(file)) ?? []);
  const title = `${name} ${version} (${license})${author ? `, by ${author.name ?? author}` : ""}`;
  return [title, ...(texts.length > 0 ? texts : inReadme)].join("\n\n");
}
