import type { Connection } from "pg2delta/kit";
import { curate } from "../model.js";
import { append } from "../text.js";
import { type Council, Directory, type Sighting } from "./directory.js";
import { lastLevel, nameKey, soundsCollegiate } from "./names.js";

export interface WaitingName {
  id: number;
  /** Behind its parent, as in `Sudene/Conselho Deliberativo`, if several bodies may have that name. */
  name: string;
  status: "INDEFINIDO" | "AMBIGUO";
  articles: number;
  likely: boolean;
  /** One artCategory in which it appears; none for a name from a spreadsheet. */
  category?: string;
  /** The councils that it fits, or else one with nearly that name. */
  candidates: Pick<Council, "id" | "acronym" | "name">[];
}

/** Councils by name only: the professions' boards, and the funding agency CNPq. */
const NAMESAKES = /^entidades de fiscalizacao|conselho regional|conselho nacional de desenvolvimento cientifico/;

/** Records each spelling, in order, since the queue shows the first. A decided one stays as it is. */
export async function recordSightings(connection: Connection, sightings: Sighting[]): Promise<void> {
  const rows = [...new Map(sightings.map((sighting) => [sighting.name, sighting.councils]))]
    // An index entry has a size limit, and no body has so long a name.
    .filter(([name]) => name.length <= 500)
    .map(([nome, councils], ordem) => ({
      ordem,
      nome,
      chave: nameKey(nome),
      status: ["INDEFINIDO", "RESOLVIDO"][councils.length] ?? "AMBIGUO",
      orgao_id: councils.length === 1 ? councils[0].id : null,
    }));
  await connection.query(
    `insert into orgao_alias (nome, chave, status, orgao_id)
     select nome, chave, status, orgao_id
     from json_to_recordset($1) as visto (ordem integer, nome text, chave text, status text, orgao_id integer)
     where not exists (select from orgao_alias where nome = visto.nome and status = visto.status)
     order by ordem
     on conflict (nome) do update set status = excluded.status, orgao_id = excluded.orgao_id
     where orgao_alias.status in ('INDEFINIDO', 'AMBIGUO')`,
    [JSON.stringify(rows)],
  );
}

/** Notes which articles of a bronze file wait, by artCategory, so that they can be fetched once their body is known. */
export async function recordWaiting(connection: Connection, file: string, ids: Map<string, string[]>): Promise<void> {
  const rows = [...ids].map(([categoria, list]) => ({ categoria, ids_dou: [...new Set(list)] }));
  await connection.query(
    `with espera as (select * from json_to_recordset($2) as espera (categoria text, ids_dou text[])),
     saida as (delete from materia_pendente where arquivo = $1 and categoria not in (select categoria from espera))
     insert into materia_pendente (arquivo, categoria, ids_dou)
     select $1, categoria, ids_dou from espera
     where not exists (
       select from materia_pendente where arquivo = $1 and categoria = espera.categoria and ids_dou = espera.ids_dou)
     on conflict (arquivo, categoria) do update set ids_dou = excluded.ids_dou`,
    [file, JSON.stringify(rows)],
  );
}

/** Notes which councils each article under review may be by, for the lake. Call it when either of them has changed. */
export async function recordCandidates(connection: Connection): Promise<void> {
  const directory = await Directory.load(connection);
  const offers = await connection.query<{ id_dou: string; autor: string }>(
    "select id_dou, autor from materia_revisao where status = 'AGUARDA'",
  );
  const rows = offers.flatMap(({ id_dou, autor }) => directory.fits(autor).map(({ id }) => ({ id_dou, orgao_id: id })));
  await connection.query(
    `with atual as (select * from json_populate_recordset(null::materia_candidato, $1)),
     saida as (delete from materia_candidato where (id_dou, orgao_id) not in (table atual))
     insert into materia_candidato table atual on conflict do nothing`,
    [JSON.stringify(rows)],
  );
}

/** The bronze files that hold waiting articles whose council is now known, in the order in which they came. */
export async function filesToRevisit(connection: Connection, directory: Directory): Promise<string[]> {
  const waiting = await connection.query<{ categoria: string }>("select distinct categoria from materia_pendente");
  const known = waiting.map(({ categoria }) => categoria).filter((category) => directory.councilOf(category));
  const files = await connection.query<{ arquivo: string }>(
    "select arquivo from materia_pendente where categoria = any($1) group by arquivo order by min(id)",
    [known],
  );
  return files.map(({ arquivo }) => arquivo);
}

/** The names that wait for a decision, one line for all spellings of each: likely councils first, then by articles. */
export async function listQueue(connection: Connection): Promise<WaitingName[]> {
  const directory = await curate(connection, () => addParents(connection));
  // A day's file and its month's hold the same articles, hence the distinct.
  const categories = await connection.query<{ categoria: string; articles: number }>(
    `select categoria, count(distinct id_dou)::integer as articles
     from materia_pendente cross join unnest(ids_dou) as id_dou
     group by categoria order by articles desc, categoria`,
  );
  const categoriesByKey = new Map<string, typeof categories>();
  for (const row of categories) {
    for (const key of new Set(directory.sightings(row.categoria).map(({ name }) => nameKey(name)))) {
      append(categoriesByKey, key, row);
    }
  }
  const aliases = await connection.query<Pick<WaitingName, "id" | "name" | "status"> & { key: string }>(
    `select distinct on (chave) id, nome as name, chave as key, status
     from orgao_alias where status in ('INDEFINIDO', 'AMBIGUO') order by chave, id`,
  );
  return aliases
    .map(({ key, ...alias }) => {
      const rows = categoriesByKey.get(key) ?? [];
      const category: string | undefined = rows[0]?.categoria;
      const own = lastLevel(alias.name);
      const fits = directory.fits(own);
      const candidates = fits.length > 0 ? fits : [directory.similar(own) ?? []].flat();
      const collegiate = soundsCollegiate(own) && !NAMESAKES.test(nameKey(category ?? ""));
      const rank =
        candidates.length > 0 || !category ? 3 : collegiate ? 1 + Number(/\bnacional\b/.test(nameKey(own))) : 0;
      const waiting: WaitingName = {
        ...alias,
        articles: rows.reduce((sum, { articles }) => sum + articles, 0),
        likely: rank > 0,
        category,
        candidates: candidates.map(({ id, acronym, name }) => ({ id, acronym, name })),
      };
      return { rank, waiting };
    })
    .sort((a, b) => b.rank - a.rank || b.waiting.articles - a.waiting.articles || a.waiting.id - b.waiting.id)
    .map(({ waiting }) => waiting);
}

/** The ids of the articles that wait on a name, the latest files first. */
export async function articlesWaitingOn(connection: Connection, name: string): Promise<string[]> {
  const directory = await Directory.load(connection);
  const rows = await connection.query<{ categoria: string; ids_dou: string[] }>(
    "select categoria, ids_dou from materia_pendente order by id desc",
  );
  const key = `/${nameKey(name)}/`;
  const waiting = rows.filter(
    ({ categoria }) => `/${nameKey(categoria)}/`.includes(key) && !directory.councilOf(categoria),
  );
  return [...new Set(waiting.flatMap(({ ids_dou }) => ids_dou))];
}

/** Replaces a waiting name that has turned out to be shared with one entry for each parent. Call it within `curate`. */
export async function addParents(connection: Connection): Promise<Directory> {
  const directory = await Directory.load(connection);
  const waiting = await connection.query<{ categoria: string }>(
    "select categoria from materia_pendente group by categoria order by min(id)",
  );
  const sightings = waiting.flatMap(({ categoria }) => directory.sightings(categoria));
  const qualified = sightings.filter(({ name, councils }) => councils.length === 0 && name.includes("/"));
  const stillAlone = new Set(sightings.map(({ name }) => nameKey(name)));
  await recordSightings(connection, qualified);
  await dropWaiting(
    connection,
    qualified.map(({ name }) => nameKey(lastLevel(name))).filter((key) => !stillAlone.has(key)),
  );
  return directory;
}

async function dropWaiting(connection: Connection, keys: string[]): Promise<void> {
  await connection.query("delete from orgao_alias where status in ('INDEFINIDO', 'AMBIGUO') and chave = any($1)", [
    keys,
  ]);
}

/** Drops the waiting names whose articles all turn out to be a known council's, as `Conselho X/Câmara Y` may. */
export async function dropAnswered(connection: Connection, before: Directory, after: Directory): Promise<void> {
  const waiting = await connection.query<{ categoria: string }>("select distinct categoria from materia_pendente");
  const keysIn = (directory: Directory): Set<string> =>
    new Set(waiting.flatMap(({ categoria }) => directory.sightings(categoria)).map(({ name }) => nameKey(name)));
  const still = keysIn(after);
  await dropWaiting(
    connection,
    [...keysIn(before)].filter((key) => !still.has(key)),
  );
}
