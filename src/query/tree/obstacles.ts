/** The constructs that can keep a change from being traced to keys, and what a user can do about each. */

export type Obstacle = keyof typeof OBSTACLES;

interface Description {
  construct: string;
  remedy: string;
  /** Whether one changed row can alter rows that have nothing in common with it. */
  global?: true;
}

const PLAIN_KEY = "Key the table by columns of its sources, or by what it groups by";

const OBSTACLES = {
  aggregateKey: { construct: "a key that an aggregate computes", remedy: PLAIN_KEY },
  windowKey: { construct: "a key that a window function computes", remedy: PLAIN_KEY },
  generatedKey: { construct: "a key that comes from a set-returning function or VALUES", remedy: PLAIN_KEY },
  subqueryKey: { construct: "a key that a subquery computes", remedy: PLAIN_KEY },
  expressionKey: { construct: "a key whose expression cannot be computed outside the query", remedy: PLAIN_KEY },
  mixedKey: { construct: "a key that one expression computes from several tables", remedy: PLAIN_KEY },
  inexactKey: {
    construct: "a key computed from a grouped value that can be written in several ways, as 1.0 and 1.00 are",
    remedy: "Group by the key's own expression",
  },
  join: { construct: "a join that has no equality between its two sides", remedy: "Join on equal columns" },
  subquery: {
    construct: "a subquery that no equality ties to the outer row",
    remedy: "Correlate it by equal columns, or compute that part when reading the lake",
    global: true,
  },
  nullableIn: {
    construct: "NOT IN, or IN used as a value, where either side may be null",
    remedy: "Write it with EXISTS, or make both columns NOT NULL",
    global: true,
  },
  window: {
    construct: "a window function with no PARTITION BY, or with one that an outer join can make null",
    remedy: "Partition it by columns of inner-joined tables, or compute it when reading the lake",
    global: true,
  },
  distinctOn: {
    construct: "DISTINCT ON an aggregate, or on a value that an outer join can make null",
    remedy: "Use columns of inner-joined tables",
  },
  limit: {
    construct: "a LIMIT or OFFSET that no equality ties to an outer row",
    remedy: "Apply it when reading the lake",
    global: true,
  },
  recursion: { construct: "a recursive query", remedy: "Join a fixed number of levels instead" },
  groupingSets: { construct: "ROLLUP, CUBE or GROUPING SETS", remedy: "Write one GROUP BY for each, with UNION ALL" },
  function: { construct: "a function that reads it", remedy: "Join the table in the query itself" },
  unreadable: {
    construct: "a table that the role may read only through a view",
    remedy: "Grant the role select on the tables behind the view",
  },
  size: { construct: "a query with too many combinations of joins and unions", remedy: "Split it into several tables" },
  unknown: { construct: "SQL that pg2delta does not know", remedy: "Write that part another way" },
} satisfies Record<string, Description>;

export function describeObstacle(obstacle: Obstacle): Description {
  return OBSTACLES[obstacle];
}

/** Thrown when nothing at all can be derived from a query. */
export class Untraceable extends Error {
  readonly obstacle: Obstacle;

  constructor(obstacle: Obstacle) {
    super(OBSTACLES[obstacle].construct);
    this.obstacle = obstacle;
  }
}
