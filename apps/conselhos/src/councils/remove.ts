import { Pg2DeltaError } from "pg2delta";
import { type Connection, listSome, plural } from "pg2delta/kit";
import { curate } from "../model.js";
import { setAlias } from "./decide.js";
import { type Council, Directory, describe } from "./directory.js";
import { isGeneric, nameKey } from "./names.js";
import { recordCandidates } from "./queue.js";

export interface Removal {
  council: Council;
  /** The council that took over its acts and names. */
  into: Council | null;
  /** How many acts were moved, or else deleted. */
  acts: number;
  /** The bronze files that hold the deleted acts' articles. */
  revisit: string[];
}

interface RemovalOptions {
  into?: string;
  /** Called before acts are deleted, with the bronze files that they came from. It throws to stop that. */
  beforeDeleting?(council: Council, acts: number, files: string[]): Promise<void>;
}

/** Removes a council that was made by mistake. No classification is ever deleted. */
export function removeCouncil(connection: Connection, text: string, options: RemovalOptions = {}): Promise<Removal> {
  return curate(connection, async () => {
    const directory = await Directory.load(connection);
    const council = directory.choose(text);
    const into = options.into === undefined ? null : directory.choose(options.into);
    const { acts, classified, files } = await connection.one<{ acts: number; classified: number; files: string[] }>(
      `select count(*)::integer as acts,
         count(*) filter (where exists (select from classificacao where ato_id = ato.id))::integer as classified,
         coalesce(array_agg(distinct arquivo) filter (where origem = 'DOU' and arquivo is not null), '{}') as files
       from ato where orgao_id = $1`,
      [council.id],
    );
    if (into) await merge(connection, council, into);
    else if (classified > 0) {
      throw new Pg2DeltaError("USAGE", `${describe(council)} has ${plural(classified, "classified act")}`, {
        remedy:
          "Classifications are never deleted. Give its acts to the right council with --into COUNCIL, " +
          `or leave it out of reports with \`make report SEM=${council.id}\`.`,
      });
    } else if (acts > 0) await options.beforeDeleting?.(council, acts, files);
    await connection.query("delete from ato where orgao_id = $1", [council.id]);
    await connection.query("delete from orgao where id = $1", [council.id]);
    await recordCandidates(connection);
    return { council, into, acts, revisit: into ? [] : files };
  });
}

async function merge(connection: Connection, council: Council, into: Council): Promise<void> {
  if (council.id === into.id) {
    throw new Pg2DeltaError("USAGE", "--into names the council that is being removed", { remedy: "Name another." });
  }
  const ids = [council.id, into.id];
  const shared = await connection.query<{ id: string }>(
    `select id_planilha as id from ato where orgao_id = any($1) and id_planilha is not null
     group by id_planilha having count(*) > 1 order by 1`,
    [ids],
  );
  if (shared.length > 0) {
    const list = listSome(shared.map(({ id }) => id));
    throw new Pg2DeltaError("USAGE", `both councils have spreadsheet acts with the ids ${list}`, {
      remedy: "Give one side other ids in `make psql`, by updating ato.id_planilha, and run again.",
    });
  }
  for (const table of ["ato", "orgao_alias", "materia_revisao"]) {
    await connection.query(`update ${table} set orgao_id = $2 where orgao_id = $1`, ids);
  }
  await connection.query(
    `update anotacao set orgao_id = $2
     where orgao_id = $1 and variavel not in (select variavel from anotacao where orgao_id = $2)`,
    ids,
  );
  for (const name of council.names) if (!isGeneric(nameKey(name))) await setAlias(connection, name, into.id);
}
