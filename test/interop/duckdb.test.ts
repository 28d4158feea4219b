// What `register --for duckdb` prints. DuckDB downloads its delta extension, so a machine may lack it.
import { expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";
import { python } from "../support/python.js";

test("DuckDB runs what register prints, and with its delta extension reads the rows", async ({ annotate }) => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key); insert into t values (7)");
  const names = ["order", `it's "a"; -- b`];
  p.configure(Object.fromEntries(names.map((name) => [name, { table: "t" }])));
  await p.sync();
  const { stdout: sql } = await p.run("register", "--for", "duckdb");
  const { hasExtension, rows } = await python(
    `
    import duckdb
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    found = db.sql("select installed from duckdb_extensions() where extension_name = 'delta'").fetchall() == [(True,)]
    db.execute("load delta" if found else "create macro delta_scan(location) as table select location as id")
    db.execute(args["sql"])
    views = ['"' + name.replace('"', '""') + '"' for name in args["names"]]
    result = {"hasExtension": found, "rows": [db.sql(f"select id from {view}").fetchone()[0] for view in views]}`,
    { sql, names },
  );
  if (!hasExtension) await annotate("The delta extension is not installed, so a macro only returned each location.");
  expect(rows).toEqual(names.map((name) => (hasExtension ? 7 : `${p.lake}/${name}`)));
});
