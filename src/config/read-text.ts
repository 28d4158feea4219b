import { hasCode, messageOf, Pg2DeltaError } from "../errors.js";
import { readUtf8 } from "../io/text.js";

/** The configuration, or a file that it names. */
export function readText(path: string, remedy: string): string {
  try {
    return readUtf8(path);
  } catch (cause) {
    if (hasCode(cause, "BAD_INPUT")) throw new Pg2DeltaError("CONFIG_INVALID", cause.message, { remedy: cause.remedy });
    const why = (cause as NodeJS.ErrnoException).code === "ENOENT" ? "no such file" : messageOf(cause);
    throw new Pg2DeltaError("CONFIG_INVALID", `cannot read ${path}: ${why}`, { remedy, cause });
  }
}
