export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** A string constant that reads the same whatever `standard_conforming_strings` says. */
export function literal(text: string): string {
  return `E'${text.replace(/['\\]/g, "$&$&")}'`;
}

/** An array constant of the given element type, for statements such as COPY that take no parameters. */
export function arrayLiteral(values: (string | null)[], type = "text"): string {
  const elements = values.map((value) => (value === null ? "NULL" : `"${value.replace(/["\\]/g, "\\$&")}"`));
  return `${literal(`{${elements.join(",")}}`)}::${type}[]`;
}
