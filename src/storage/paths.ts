import { Pg2DeltaError } from "../errors.js";

/** The path without empty and `.` parts. Refuses one that could leave the root at `location`. */
export function insideRoot(location: string, path: string): string {
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  if (path.startsWith("/") || path.includes("\0") || parts.includes("..")) {
    throw new Pg2DeltaError("STORAGE_ERROR", `the path ${JSON.stringify(path)} is not inside ${location}`, {
      remedy: "Use a relative path without `..`.",
    });
  }
  return parts.join("/");
}
