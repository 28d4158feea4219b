import type * as z from "zod/mini";
import { nearest } from "../unknown-name.js";

type Issue = z.core.$ZodIssue;

/** Describes one validation issue for the user, each line starting with the key's path. */
export function describeIssue(schema: z.core.$ZodType, issue: Issue, prefix: PropertyKey[] = []): string[] {
  const path = [...prefix, ...issue.path];
  const at = (text: string): string => (path.length > 0 ? `${path.map(String).join(".")}: ${text}` : text);
  switch (issue.code) {
    case "unrecognized_keys": {
      const known = keysAt(schema, path);
      return issue.keys.map((key) => {
        const near = nearest(key, known);
        return at(
          `unknown key "${key}"; ${near ? `did you mean "${near}"?` : `the keys here are ${known.join(", ")}`}`,
        );
      });
    }
    case "invalid_union": {
      // A branch that got past the type test is the one that the user meant.
      const meant = issue.errors.find((branch) =>
        branch.some((inner) => inner.code === "unrecognized_keys" || inner.path.length > 1),
      );
      return meant ? meant.flatMap((inner) => describeIssue(schema, inner, path)) : [at(issue.message)];
    }
    case "invalid_type":
      return [at(issue.input === undefined ? "is missing" : `expected ${TYPE_NAMES[issue.expected] ?? "a number"}`)];
    case "invalid_value":
      return [at(`expected ${issue.values.join(" or ")}`)];
    default:
      return [at(issue.message)];
  }
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  boolean: "true or false",
  array: "a list",
  object: "keys and values",
  record: "keys and values",
};

function keysAt(schema: z.core.$ZodType | undefined, path: PropertyKey[]): string[] {
  if (!schema) return [];
  const { def } = (schema as z.core.$ZodTypes)._zod;
  switch (def.type) {
    case "object":
      return path.length === 0 ? Object.keys(def.shape) : keysAt(def.shape[String(path[0])], path.slice(1));
    case "record":
      return keysAt(def.valueType, path.slice(1));
    case "array":
      return path.length === 0 ? [] : keysAt(def.element, path.slice(1));
    case "union":
      return def.options.flatMap((option) => keysAt(option, path));
    case "lazy":
      return keysAt(def.getter(), path);
    case "pipe":
      return keysAt(def.in, path);
    default:
      return "innerType" in def ? keysAt(def.innerType, path) : [];
  }
}
