import * as z from "zod/mini";
import { ambiguityOf, type Duration, parseBytes, parseDuration } from "../units.js";

/** Attaches the text that editors show for a key. */
export function described<T extends z.ZodMiniType>(schema: T, description: string): T {
  // A copy, since many keys share one schema, and each has a description of its own.
  const copy = schema.clone(schema.def);
  z.globalRegistry.add(copy, { description });
  return copy;
}

export function optional<T extends z.ZodMiniType>(schema: T, description: string): z.ZodMiniOptional<T> {
  return described(z.optional(schema), description);
}

/** A key that may be left out; `fallback` is written as the user would write it. */
export function withDefault<T extends z.ZodMiniType>(
  schema: T,
  fallback: z.input<T>,
  description: string,
): z.ZodMiniPrefault<T> {
  return described(z.prefault(schema, fallback as never), description);
}

/** Text, or a bare number, that `parse` must accept. `explain` may have a better message for what it refuses. */
export function parsed<T>(
  parse: (text: string) => T | undefined,
  expected: string,
  explain?: (text: string) => string | undefined,
): z.ZodMiniType<T, string | number> {
  return z.pipe(
    z.union([z.string(), z.number()], `expected ${expected}`),
    z.transform((input, context) => {
      const value = parse(String(input));
      if (value === undefined) {
        const message = explain?.(String(input)) ?? `"${input}" is not ${expected}`;
        context.issues.push({ code: "custom", input, message });
      }
      return value as T;
    }),
  );
}

export function httpUrl(address: string): URL | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  return url && /^https?:$/.test(url.protocol) ? url : undefined;
}

export const text = z.string().check(z.minLength(1, "must not be empty"));

export const duration = parsed(parseDuration, "a duration such as 30s, 7 days or 2 months", ambiguityOf);

export const bytes = parsed(parseBytes, "a size such as 512MB or 1GB");

export const retention = parsed<Duration | "forever">(
  (input) => (input === "forever" ? input : parseDuration(input)),
  "a duration such as 7 days, or forever",
  ambiguityOf,
);

/** One column or a list of them; always a list once parsed. */
export const columns = z.pipe(
  z.union([text, z.array(text).check(z.minLength(1, "must not be empty"))], "expected a column or a list of columns"),
  z.transform((input) => (typeof input === "string" ? [input] : input)),
);

export const freshness = z.strictObject({
  every: described(duration, "How often new data is expected."),
  tolerance: optional(duration, "How much later than that it may be before it is stale."),
  column: optional(text, "Count the age from this column's newest value, not from the last success."),
});
