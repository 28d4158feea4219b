// Articles that wait in bronze: reading them, and taking or dismissing them one by one.
import { Pg2DeltaError, type Runtime } from "pg2delta";
import { type Connection, Zip } from "pg2delta/kit";
import { type Council, Directory, describe } from "../councils/directory.js";
import { plainText } from "../html.js";
import { curate } from "../model.js";
import { append } from "../text.js";
import { assemble } from "./assemble.js";
import type { Bronze } from "./bronze.js";
import { Scan } from "./scan.js";

export interface OfferedArticle {
  /** Its idMateria. */
  id: string;
  date: string;
  category: string;
  title: string;
  excerpt: string;
  status: "AGUARDA" | "ACEITA" | "DESCARTADA";
  /** The council that took it, or else those that its author's name fits. */
  councils: Pick<Council, "id" | "acronym" | "name">[];
}

export interface ArticleText {
  id: string;
  date: string;
  file: string;
  category: string;
  title: string;
  url: string | null;
  text: string;
}

/** The articles that wait for review, oldest first; with `all`, the decided ones too. */
export async function listOffered(connection: Connection, { all = false } = {}): Promise<OfferedArticle[]> {
  const directory = await Directory.load(connection);
  const rows = await connection.query<Omit<OfferedArticle, "councils"> & { autor: string; orgao_id: number | null }>(
    `select id_dou as id, data_publicacao::text as date, categoria as category, titulo as title, trecho as excerpt,
       status, autor, orgao_id
     from materia_revisao where $1 or status = 'AGUARDA' order by data_publicacao, id_dou`,
    [all],
  );
  return rows
    .map(({ autor, orgao_id, ...article }) => {
      const councils = orgao_id ? [directory.choose(String(orgao_id))] : directory.fits(autor);
      return { ...article, councils: councils.map(({ id, acronym, name }) => ({ id, acronym, name })) };
    })
    .filter(({ councils, status }) => councils.length > 0 || status !== "AGUARDA");
}

/** Reads waiting articles from bronze, each from the last file that brought it. */
export async function readArticles(
  connection: Connection,
  bronze: Bronze,
  ids: string[],
  runtime: Runtime = {},
): Promise<ArticleText[]> {
  const idsByFile = new Map<string, string[]>();
  for (const id of ids) append(idsByFile, (await filesOf(connection, id)).at(-1) as string, id);
  const found = new Map<string, ArticleText>();
  for (const [file, wanted] of idsByFile) {
    const zip = await Zip.open(bronze.path(file)).catch((error) => {
      throw error.within(bronze.path(file));
    });
    const scan = new Scan(bronze, file, runtime);
    try {
      await scan.read(zip);
      for (const article of scan.articles.filter(({ id }) => wanted.includes(id))) {
        const { id, date, category } = article;
        for (const { act } of (await assemble(article)).versions) {
          const text = plainText(act.conteudo ?? "");
          found.set(id, { id, date, file, category, title: act.ref_legal ?? "", url: act.url ?? null, text });
        }
      }
    } finally {
      scan.close();
      zip.close();
    }
  }
  return ids.map((id) => found.get(id) ?? notWaiting(id));
}

/** Gives articles to a council, by default the one that each names, and returns the files to persist again. */
export async function takeArticles(
  connection: Connection,
  bronze: Bronze,
  ids: string[],
  options: Runtime & { council?: string } = {},
): Promise<{ taken: { id: string; council: Council }[]; revisit: string[] }> {
  const articles = await readArticles(connection, bronze, [...new Set(ids)], options);
  return curate(connection, async () => {
    const directory = await Directory.load(connection);
    const offered = await listOffered(connection, { all: true });
    const taken: { id: string; council: Council }[] = [];
    const revisit = new Set<string>();
    for (const { id, date, file, category, title } of articles) {
      const named = offered.find((article) => article.id === id)?.councils ?? [];
      if (options.council === undefined && named.length !== 1) {
        const councils = named.map((council) => describe(council)).join(" or ");
        throw new Pg2DeltaError("USAGE", `article ${id} ${councils ? `may be by ${councils}` : "names no council"}`, {
          remedy: `Say whose it is: conselhos review take ${id} --council COUNCIL`,
        });
      }
      const council = directory.choose(options.council ?? String(named[0].id));
      await connection.query(
        `insert into materia_revisao (id_dou, data_publicacao, arquivo, categoria, titulo, autor, trecho, status, orgao_id)
         values ($1, $2, $3, $4, $5, $6, '', 'ACEITA', $7)
         on conflict (id_dou) do update set status = 'ACEITA', orgao_id = $7`,
        [id, date, file, category, title, council.name, council.id],
      );
      await connection.query("update ato set orgao_id = $2 where id_dou = $1 and orgao_id <> $2", [id, council.id]);
      for (const name of await filesOf(connection, id)) revisit.add(name);
      taken.push({ id, council });
    }
    return { taken, revisit: [...revisit] };
  });
}

/** Takes articles off the review list. Their acts, if any are in, are deleted, unless they are classified. */
export function dismissArticles(connection: Connection, ids: string[]): Promise<{ removed: number }> {
  return curate(connection, async () => {
    let removed = 0;
    for (const id of ids) {
      // An act that came in under a name which no longer fits its council waits too, but was never offered.
      await connection.query(
        `insert into materia_revisao (id_dou, data_publicacao, arquivo, categoria, titulo, autor, trecho)
         select id_dou, data_publicacao, pendente.arquivo, pendente.categoria, coalesce(ref_legal, ''), '', ''
         from ato inner join materia_pendente as pendente on id_dou = any(ids_dou)
         where id_dou = $1 on conflict do nothing`,
        [id],
      );
      const [review] = await connection.query<{ classified: boolean }>(
        `select exists (select from ato inner join classificacao on ato_id = ato.id where id_dou = $1) as classified
         from materia_revisao where id_dou = $1`,
        [id],
      );
      if (!review) notWaiting(id);
      if (review.classified) {
        throw new Pg2DeltaError("USAGE", `article ${id} has been classified, and classifications are never deleted`, {
          remedy: `Classify it as 99, or move it: conselhos review take ${id} --council COUNCIL`,
        });
      }
      removed += (await connection.query("delete from ato where id_dou = $1 returning id", [id])).length;
      await connection.query("update materia_revisao set status = 'DESCARTADA', orgao_id = null where id_dou = $1", [
        id,
      ]);
    }
    return { removed };
  });
}

/** The bronze files that hold a waiting or reviewed article, in the order in which they came. */
async function filesOf(connection: Connection, id: string): Promise<string[]> {
  const rows = await connection.query<{ arquivo: string }>(
    `select arquivo from (
       select arquivo, id from materia_pendente where $1 = any(ids_dou)
       union all select arquivo, 0 from materia_revisao where id_dou = $1
     ) as copia group by arquivo order by max(id)`,
    [id],
  );
  return rows.length > 0 ? rows.map(({ arquivo }) => arquivo) : notWaiting(id);
}

function notWaiting(id: string): never {
  throw new Pg2DeltaError("NOT_FOUND", `no article ${id} is waiting`, {
    remedy: "Give an id that `conselhos review` or `conselhos aliases show ID` lists.",
  });
}
