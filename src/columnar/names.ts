/** Spark refuses these characters in a column's name, unless the table gives up reader version 1. */
export function safeColumnName(name: string): string {
  return name.replace(/[ ,;{}()\n\t=]/g, "_");
}
