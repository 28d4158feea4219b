/**
 * Reads the text in which Postgres prints its parse trees: `{TAG :field value …}`, with lists in parentheses.
 * https://github.com/postgres/postgres/blob/master/src/backend/nodes/outfuncs.c
 */

type Value = string | null | Node | Value[];

const TOKEN = /[(){}]|(?:\\.|[^ \n\t(){}\\])+/gs;

/** The server wraps lines at a space, or after 78 bytes of a word that is longer than that. */
const BROKEN_WORD = /^(\S{78})\n(?!:)/gm;

/** Version 14 has shorter tags for these. */
const OLD_TAGS: Record<string, string> = {
  RTE: "RANGETBLENTRY",
  ARRAY: "ARRAYEXPR",
  CASE: "CASEEXPR",
  WHEN: "CASEWHEN",
  COALESCE: "COALESCEEXPR",
  COLLATE: "COLLATEEXPR",
  MINMAX: "MINMAXEXPR",
};

/** Asking for a field that the node lacks throws, so a tree of an unknown version is never misread. */
export class Node {
  readonly tag: string;
  readonly fields = new Map<string, Value>();

  constructor(tag: string) {
    this.tag = tag;
  }

  text(field: string): string {
    return String(this.#get(field));
  }

  number(field: string): number {
    return Number(this.#get(field));
  }

  flag(field: string): boolean {
    return this.#get(field) === "true";
  }

  /** Whether the field holds anything; an empty list does not count. */
  has(field: string): boolean {
    return this.#get(field) !== null;
  }

  node(field: string): Node {
    const value = this.#get(field);
    if (value instanceof Node) return value;
    throw new Error(`${field} of ${this.tag} is not a node`);
  }

  /** The field's list, or its one node, or nothing. */
  nodes(field: string): Node[] {
    const value = this.#get(field) ?? [];
    return (Array.isArray(value) ? value : [value]) as Node[];
  }

  /** A list of numbers, without the letter that tells their kind. */
  numbers(field: string): number[] {
    return [this.#get(field) ?? []].flat().slice(1).map(Number);
  }

  /** The nodes directly beneath this one. */
  children(): Node[] {
    return nodesIn(this.fields.values());
  }

  #get(field: string): Value {
    const value = this.fields.get(field);
    if (value === undefined) throw new Error(`${this.tag} has no field ${field}`);
    return value;
  }
}

/** The outermost nodes of the text. */
export function parseNodes(text: string): Node[] {
  const tokens = text.replace(BROKEN_WORD, "$1").match(TOKEN) ?? [];
  let at = 0;
  const next = (): string => {
    if (at === tokens.length) throw new Error("the parse tree ends too soon");
    return tokens[at++];
  };
  const readUntil = (end: string): Value[] => {
    const values: Value[] = [];
    for (let token = next(); token !== end; token = next()) values.push(read(token));
    return values;
  };
  const read = (token: string): Value => {
    if (token === "(") return readUntil(")");
    if (token === "<>") return null;
    if (token !== "{") return !token.includes("\\") ? token : token.replace(/\\\n/g, " ").replace(/\\(.)/gs, "$1");
    const tag = next();
    const node = new Node(OLD_TAGS[tag] ?? tag);
    for (let field = next(); field !== "}"; field = next()) {
      if (!field.startsWith(":")) continue;
      const value = read(next());
      // A constant is its length, and then its bytes in brackets.
      node.fields.set(field.slice(1), field === ":constvalue" && value !== null ? readUntil("]") : value);
    }
    return node;
  };
  const values: Value[] = [];
  while (at < tokens.length) values.push(read(next()));
  return nodesIn(values);
}

/** The given nodes and all beneath them, parents first. */
export function descendants(roots: Node[]): Node[] {
  const found = [...roots];
  for (const node of found) found.push(...node.children());
  return found;
}

/** By pattern. A mart's tree has a hundred thousand fields, under a few hundred names. */
const namesMatching = new Map<string, Map<string, boolean>>();

/** Every number in the fields whose names match, lists included. */
export function oidsIn(nodes: Node[], fieldName: RegExp): number[] {
  const matches = namesMatching.get(String(fieldName)) ?? new Map<string, boolean>();
  namesMatching.set(String(fieldName), matches);
  const numbers = new Set<number>();
  const add = (value: Value, name: string): void => {
    if (!matches.has(name)) matches.set(name, fieldName.test(name));
    if (matches.get(name)) for (const item of Array.isArray(value) ? value : [value]) numbers.add(Number(item));
  };
  for (const { fields } of nodes) fields.forEach(add);
  return [...numbers].filter((number) => number > 0);
}

function nodesIn(values: Iterable<Value>, found: Node[] = []): Node[] {
  for (const value of values) {
    if (value instanceof Node) found.push(value);
    else if (Array.isArray(value)) nodesIn(value, found);
  }
  return found;
}
