import { type Logger, Pg2DeltaError } from "pg2delta";
import { type Connection, listSome } from "pg2delta/kit";
import { curate } from "../model.js";
import { oneLine } from "../text.js";
import { type Council, Directory, describe } from "./directory.js";
import { isGeneric, lastLevel, levelsOf, nameKey } from "./names.js";
import { addParents, articlesWaitingOn, dropAnswered, filesToRevisit, recordCandidates } from "./queue.js";

export interface Decision {
  name: string;
  council: Council;
  /** Acts that had gone to another council under this name. */
  moved: number;
  /** The bronze files that hold acts still to bring in. */
  revisit: string[];
}

/** Says that a name means a known council. With `renamedOn`, it is that council's official name from that day. */
export function resolveName(
  connection: Connection,
  nameOrId: string,
  councilText: string,
  renamedOn?: string,
): Promise<Decision> {
  return decide(connection, nameOrId, async (directory, name) => {
    const council = directory.choose(councilText);
    if (renamedOn) await rename(connection, council, lastLevel(name), renamedOn);
    return council.id;
  });
}

export function createCouncil(
  connection: Connection,
  nameOrId: string,
  details: { name?: string; acronym?: string; siorg?: number },
  logger?: Logger,
): Promise<Decision> {
  return decide(connection, nameOrId, async (directory, alias) => {
    const given = oneLine(details.name ?? "");
    // A generic name would not tell two councils apart, so it keeps its parent.
    const name = given && !isGeneric(nameKey(given)) ? given : alias;
    const existing = directory.councils.find(
      ({ names, siorg }) => siorg === details.siorg || names.some((known) => nameKey(known) === nameKey(name)),
    );
    if (existing) {
      throw new Pg2DeltaError("USAGE", `that name or SIORG code belongs to ${describe(existing)}`, {
        remedy: "Use `conselhos aliases resolve` to point to it, or give the new council another --name.",
      });
    }
    const { id } = await connection.one<{ id: number }>(
      `with novo as (insert into orgao (sigla, codigo_siorg) values (nullif($1, ''), $2) returning id)
       insert into orgao_nome (orgao_id, nome) select id, $3 from novo returning orgao_id as id`,
      [details.acronym?.trim(), details.siorg, name],
    );
    // Real councils do share acronyms, so it is allowed.
    for (const other of details.acronym ? directory.fits(details.acronym) : []) {
      logger?.warn(
        `${details.acronym} also means ${describe(other)}, so give either by its id or its name from now on; ` +
          `to undo: conselhos councils remove ${id}`,
      );
    }
    return id;
  });
}

/** Takes names off the queue for good, or until they are resolved. Acts that are already in stay. */
export function dismissNames(connection: Connection, namesOrIds: string[], logger?: Logger): Promise<string[]> {
  return curate(connection, async () => {
    const directory = await addParents(connection);
    const names: string[] = [];
    for (const text of namesOrIds) {
      const name = await nameOf(connection, text);
      const seen = await connection.query("select from orgao_alias where chave = $1", [nameKey(name)]);
      const underParents = await queuedUnderParents(connection, name);
      if (seen.length + underParents.length === 0) throw notQueued(text);
      for (const each of [name, ...underParents.map(({ nome }) => nome)]) await setAlias(connection, each, null);
      names.push(name);
    }
    await recordCandidates(connection);
    const waiting: string[][] = [];
    for (const name of names) waiting.push(await articlesWaitingOn(connection, name));
    const filed = await connection.query<{ id: string }>(
      "select distinct id_dou as id from ato where id_dou = any($1)",
      [waiting.flat()],
    );
    if (filed.length > 0) {
      const command = `conselhos review dismiss ${filed.map(({ id }) => id).join(" ")}`;
      logger?.warn(`acts that came in under this name are still a council's; to delete them: ${command}`);
    }
    // One wrong digit in an id would otherwise end a council's series unnoticed.
    for (const name of names) {
      const [council, ...others] = directory.fits(name);
      if (!council || others.length > 0) continue;
      const undo = `conselhos aliases resolve "${name}" ${council.id}`;
      logger?.warn(`acts under this name no longer go to ${describe(council)}; to undo: ${undo}`);
    }
    return names;
  });
}

function decide(
  connection: Connection,
  nameOrId: string,
  councilId: (directory: Directory, name: string) => Promise<number>,
): Promise<Decision> {
  return curate(connection, async () => {
    const before = await addParents(connection);
    const name = await onlyBodyNamed(connection, await nameOf(connection, nameOrId));
    const id = await councilId(before, name);
    await setAlias(connection, name, id);
    const after = await Directory.load(connection);
    await dropAnswered(connection, before, after);
    await recordCandidates(connection);

    const categories = await connection.query<{ categoria: string }>(
      "select distinct categoria from ato where categoria is not null",
    );
    const changed = categories
      .map(({ categoria }) => categoria)
      .filter((category) => after.councilOf(category)?.id === id && before.councilOf(category)?.id !== id);
    const moved = await connection.query(
      `update ato set orgao_id = $1
       where categoria = any($2) and orgao_id <> $1
         and not exists (select from materia_revisao where id_dou = ato.id_dou and status = 'ACEITA')
         and not exists (select from ato as outro where outro.orgao_id = $1 and outro.id_planilha = ato.id_planilha)
       returning id`,
      [id, changed],
    );
    const revisit = await filesToRevisit(connection, after);
    return { name, council: after.choose(String(id)), moved: moved.length, revisit };
  });
}

/** A generic name stands for the one waiting body that has it; it is refused if there are several. */
async function onlyBodyNamed(connection: Connection, name: string): Promise<string> {
  if (!isGeneric(nameKey(name))) return name;
  const bodies = await queuedUnderParents(connection, name);
  if (bodies.length <= 1) return bodies[0]?.nome ?? name;
  const list = listSome(bodies.map(({ id, nome }) => `${nome} (id ${id})`));
  throw new Pg2DeltaError("USAGE", `"${name}" is the name of several bodies: ${list}`, {
    remedy: "Give the id of the one that you mean.",
  });
}

function queuedUnderParents(connection: Connection, name: string): Promise<{ id: number; nome: string }[]> {
  return connection.query(
    `select distinct on (chave) id, nome from orgao_alias
     where status in ('INDEFINIDO', 'AMBIGUO') and right(chave, length($1)) = $1 order by chave, id`,
    [`/${nameKey(name)}`],
  );
}

export async function nameOf(connection: Connection, nameOrId: string): Promise<string> {
  const [alias] = /^\d+$/.test(nameOrId)
    ? await connection.query<{ nome: string }>("select nome from orgao_alias where id::text = $1", [nameOrId])
    : [{ nome: levelsOf(nameOrId).join("/") }];
  if (!alias?.nome) throw notQueued(nameOrId);
  return alias.nome;
}

/** Decides for every spelling with this name's key. */
export async function setAlias(connection: Connection, name: string, councilId: number | null): Promise<void> {
  const values = [nameKey(name), councilId === null ? "DESCARTADO" : "RESOLVIDO", councilId];
  await connection.query("update orgao_alias set status = $2, orgao_id = $3 where chave = $1", values);
  await connection.query(
    `insert into orgao_alias (chave, status, orgao_id, nome) values ($1, $2, $3, $4)
     on conflict (nome) do update set chave = $1, status = $2, orgao_id = $3`,
    [...values, name],
  );
}

/** Cuts the name in force on `day` short; the new one runs from then until the next name, if there is one. */
async function rename(connection: Connection, council: Council, name: string, day: string): Promise<void> {
  const values = [council.id, day];
  await connection.query("delete from orgao_nome where orgao_id = $1 and inicio = $2", values);
  await connection.query(
    "update orgao_nome set fim = $2::date - 1 where orgao_id = $1 and daterange(inicio, fim, '[]') @> $2::date",
    values,
  );
  await connection.query(
    `insert into orgao_nome (orgao_id, nome, inicio, fim)
     select $1, $3, $2, min(inicio) - 1 from orgao_nome where orgao_id = $1 and inicio > $2`,
    [...values, name],
  );
}

function notQueued(text: string): Pg2DeltaError {
  return new Pg2DeltaError("NOT_FOUND", `"${text}" is not in the queue`, {
    remedy: "Give an id or a name that `conselhos aliases --all` lists.",
  });
}
