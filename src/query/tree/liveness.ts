/**
 * Which parts of a query have a say in its result. A column of a view, CTE or subquery has none unless something reads
 * it, or it decides which rows there are: by a set-returning function, an ordering, a grouping, DISTINCT, or a set
 * operation that compares rows. Every other clause counts, and so does all that lies beneath a node of unknown kind.
 */
import { descendants, type Node, parseNodes } from "../../postgres/catalog/nodes.js";
import { SUBLINK } from "./dictionary.js";
import { ENTRY } from "./scope.js";

/** A query and those around it, innermost first. */
type Levels = Node[];

/** The value of a set operation's `op`. */
const UNION = 1;
const WHOLE_ROW = 0;
const NULL_TEXT =
  "{CONST :consttype 25 :consttypmod -1 :constcollid 100 :constlen -1 :constbyval false :constisnull true :location -1 :constvalue <>}";

/** By a table's oid, the numbers of its used columns. 0 is the whole row, and those below it are system columns. */
export function usedColumns(root: Node): Map<number, Set<number>> {
  return new Liveness(root).columns;
}

/** Puts null in the place of each unused column, and drops the CTEs that are then unread. False if there are none. */
export function pruneUnused(root: Node): boolean {
  const { live } = new Liveness(root);
  const [nothing] = parseNodes(NULL_TEXT);
  let pruned = false;
  for (const query of [...live].filter(({ tag }) => tag === "QUERY")) {
    const [targets, ctes] = [query.nodes("targetList"), query.nodes("cteList")];
    pruned ||= [...targets, ...ctes].some((it) => !live.has(it));
    for (const target of targets) if (!live.has(target)) target.fields.set("expr", nothing);
    query.fields.set(
      "cteList",
      ctes.filter((cte) => live.has(cte)),
    );
    for (const join of query.nodes("rtable").filter((entry) => entry.number("rtekind") === ENTRY.join)) {
      const columns = join.nodes("joinaliasvars").map((column) => (live.has(column) ? column : nothing));
      join.fields.set("joinaliasvars", columns);
    }
  }
  return pruned;
}

class Liveness {
  readonly live = new Set<Node>();
  readonly columns = new Map<number, Set<number>>();

  constructor(root: Node) {
    this.#visit(root, []);
  }

  #isNew(node: Node): boolean {
    return !this.live.has(node) && this.live.add(node).has(node);
  }

  /** Marks a node whose whole value is used. */
  #visit(node: Node, levels: Levels): void {
    if (node.tag === "QUERY") this.#column([node, ...levels], WHOLE_ROW);
    else if (!this.#isNew(node)) return;
    else if (node.tag === "VAR") this.#variable(node, levels.slice(node.number("varlevelsup")));
    else if (node.tag === "SUBLINK" && node.number("subLinkType") === SUBLINK.exists)
      this.#rows([node.node("subselect"), ...levels]);
    else for (const child of node.children()) this.#visit(child, levels);
  }

  /** Marks what decides which rows a query has. */
  #rows(levels: Levels): void {
    const [query] = levels;
    if (!this.#isNew(query)) return;
    const [targets, entries, ctes] = ["targetList", "rtable", "cteList"].map((field) => query.nodes(field));
    const onDemand = new Set([...targets, ...entries, ...ctes]);
    for (const clause of query.children()) if (!onDemand.has(clause)) this.#visit(clause, levels);
    for (const entry of entries) {
      const inner = this.#queryOf(entry, levels);
      if (inner) this.#rows(inner);
      if (entry.number("rtekind") === ENTRY.join) continue;
      for (const child of entry.children()) if (child !== inner?.[0]) this.#visit(child, levels);
    }
    const comparesRows = descendants(query.nodes("setOperations")).some(
      (it) => it.tag === "SETOPERATIONSTMT" && !(it.number("op") === UNION && it.flag("all")),
    );
    for (const [place, target] of targets.entries()) {
      const multiplies = query.flag("hasTargetSRFs") && descendants([target]).some(returnsSet);
      if (comparesRows || multiplies || target.number("ressortgroupref") > 0) this.#column(levels, place + 1);
    }
  }

  /** Marks a query's rows, and its column of this number. */
  #column(levels: Levels, number: number): void {
    const [query] = levels;
    this.#rows(levels);
    for (const target of numbered(query.nodes("targetList"), number)) this.#visit(target, levels);
    // The select list of a set operation names only its first arm.
    for (const entry of query.has("setOperations") ? query.nodes("rtable") : []) {
      const arm = this.#queryOf(entry, levels);
      if (arm) this.#column(arm, number);
    }
  }

  /** `levels` starts at the query whose FROM item it names. */
  #variable(variable: Node, levels: Levels): void {
    const entry = levels[0].nodes("rtable")[variable.number("varno") - 1];
    const [kind, number] = [entry.number("rtekind"), variable.number("varattno")];
    const inner = this.#queryOf(entry, levels);
    if (inner) this.#column(inner, number);
    else if (kind === ENTRY.join)
      for (const column of numbered(entry.nodes("joinaliasvars"), number)) this.#visit(column, levels);
    else if (kind === ENTRY.table) {
      const oid = entry.number("relid");
      this.columns.set(oid, (this.columns.get(oid) ?? new Set<number>()).add(number));
    }
  }

  /** The query behind a FROM item, if it is a view, a subquery or a CTE. */
  #queryOf(entry: Node, levels: Levels): Levels | undefined {
    const kind = entry.number("rtekind");
    if (kind === ENTRY.subquery) return [entry.node("subquery"), ...levels];
    if (kind !== ENTRY.cte) return undefined;
    const owner = levels.slice(entry.number("ctelevelsup"));
    const cte = owner[0].nodes("cteList").find((it) => it.text("ctename") === entry.text("ctename")) as Node;
    // All of a recursive one counts, since SEARCH and CYCLE read columns too.
    if (cte.flag("cterecursive")) this.#visit(cte, owner);
    this.live.add(cte);
    return [cte.node("ctequery"), ...owner];
  }
}

/** A join's list has a null for each column that was dropped since its view was made. */
function numbered(columns: Node[], number: number): Node[] {
  return columns.filter((column, place) => column && (number <= WHOLE_ROW || place + 1 === number));
}

function returnsSet({ fields }: Node): boolean {
  return fields.get("funcretset") === "true" || fields.get("opretset") === "true";
}
