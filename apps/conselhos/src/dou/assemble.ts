import { unescaped } from "../html.js";
import type { Act } from "../model.js";
import { append, oneLine, sha256 } from "../text.js";
import { type ArticleXml, parseArticle } from "./article.js";
import { type Article, LIMITS } from "./scan.js";

type GazetteAct = Omit<Act, "orgao_id"> & { id_dou: string; hash_origem: string };

interface PartText {
  attributes: ArticleXml["attributes"];
  title: string;
  summary: string;
  html: string;
}

interface Assembly {
  /** One, unless the ZIP holds differing copies of a part. `entries` counts the parts that each is first to use. */
  versions: { act: GazetteAct; entries: number }[];
  /** Entries that only repeat another. */
  repeated: number;
}

/** Reads an article's parts and joins them in order. */
export async function assemble(article: Article): Promise<Assembly> {
  const copies = new Map<number, PartText[]>();
  let repeated = 0;
  for (const { zip, entry, number, encoding } of article.parts.toSorted((a, b) => a.number - b.number)) {
    const { attributes, text } = parseArticle(await zip.read(entry, LIMITS.articleBytes), encoding);
    const [title, summary, html] = [oneLine(text("Identifica")), oneLine(text("Ementa")), text("Texto")];
    const same = (copy: PartText): boolean => copy.title === title && copy.summary === summary && copy.html === html;
    if (copies.get(number)?.some(same)) repeated++;
    else append(copies, number, { attributes, title, summary, html });
  }
  const parts = [...copies.values()];
  const versions = Array.from({ length: parts.reduce((most, { length }) => Math.max(most, length), 0) }, (_, n) => ({
    act: join(
      article,
      parts.map((list) => list[Math.min(n, list.length - 1)]),
    ),
    entries: parts.filter((list) => n < list.length).length,
  }));
  return { versions, repeated };
}

function join({ id, date, category }: Article, parts: PartText[]): GazetteAct {
  const title = parts.find((part) => part.title)?.title ?? "";
  const summary = parts.find((part) => part.summary)?.summary ?? "";
  const html = parts.map((part) => part.html).join("");
  const { artType, pubName, pdfPage } = parts[0].attributes;
  return {
    origem: "DOU",
    id_dou: id,
    data_publicacao: date,
    tipo_ato: artType,
    ref_legal: unescaped(title),
    ementa: unescaped(summary),
    conteudo: html,
    categoria: category,
    edicao: pubName,
    url: pdfPage,
    // A stored format: changing what goes in would give every act a new version.
    hash_origem: sha256(date, title, summary, html),
  };
}
