// Whether an article's title, preamble or signature gives a council as its author. A mention elsewhere does not count.
import { paragraphsOf } from "../html.js";
import { clip, fold } from "../text.js";
import type { Directory } from "./directory.js";
import { isGeneric, nameKey, soundsCollegiate } from "./names.js";

export interface Authorship {
  /** A name that the directory knows. */
  name: string;
  /** The words in which that name stands. */
  excerpt: string;
}

/** The few words of an article that can name its author. */
export interface Opening {
  title: string;
  /** Lines above the preamble that are only a body's name. */
  headings: string[];
  preamble: string;
}

const OPENING_PARAGRAPHS = 10;
const PREAMBLE_CHARACTERS = 1500;

const OFFICER =
  "(?:(?:sr|sra|senhora?|vice|president[ea]|presidencia|plenari[oa]|pleno|colegiado|mesa|diretora|secretari[oa]|" +
  "executiv[oa]|coordenadora?|coordenacao|geral|membros|conselheiros|substitut[oa]|interin[oa]|em exercicio|d[oa]) )";
const SUBUNIT = "(?:(?:camara|comissao|comite|grupo) (?:\\w+ ){1,8}d[oa] )";
/** Any post, as in "segundo vice presidente do pleno ministerial da", up to a word that starts another clause. */
const POST =
  "(?:(?:seu|sua|vice|co|primeir[oa]|segund[oa]|\\d[oa]?) )*" +
  "(?:presiden\\w+|secretari[oa]|coordena\\w+|diretora?|relatora?|conselheir[oa]|membro|chefe|ouvidora?|titular) " +
  "(?:em exercicio |(?!(?:[oa]s?|aos?|n[oa]s?|pel[oa]s?|em|com|por|ad|apos|conforme|considerando|ouvid\\w+) )\\w+ ){0,7}d[oa] ";
const SUBJECT = `(?:o|a|os|as) (?:${OFFICER}*${SUBUNIT}?|${POST})`;

/** What may stand before the author's name in a preamble, folded. */
const LEADS_TO_AUTHOR = new RegExp(
  [
    `^${SUBJECT}$`,
    // "O Banco Central torna público que o Conselho Monetário Nacional"
    ` (?:(?:torna|faz|faco) (?:publico|saber) que|reuniu se) ${SUBJECT}$`,
    // "O Ministro de Estado, na qualidade de Presidente do Conselho"
    ` (?:(?:qualidade|condicao|atribuic\\w+|competencias?|func\\w+|cargo|exercicio) d[eao]|como|enquanto) ${POST}$`,
    // "O Secretário Nacional de Justiça e Presidente do Comitê", but not "ouvido o Presidente do Comitê"
    `^[oa] (?:ministr|secretari)[oa] (?:\\w+ ){0,12}(?<! (?:o|a|ao|d[oa]|pel[oa]) )${POST}$`,
  ].join("|"),
);

const LEADS_TO_SIGNER = new RegExp(`(?:^| )${POST}$`);

/** From here on, a title tells its subject and not its author. */
const TITLE_SUBJECT = /^(que|sobre|referente|relativ[oa]|altera\w*|homolog\w+|dispoe|aprova\w*|designa\w*|convoca\w*)$/;
/** Words that follow a complete name, even in a preamble written in capitals. */
const AFTER_NAME =
  /^(n|no|na|nos|nas|em|d[aeo]s?|e|por|com|tendo|usando|considerando|resolve\w*|torna|faz|reunid[oa]|\d.*)$/;

export function openingOf(title: string, html: string): Opening {
  const opening: Opening = { title, headings: [], preamble: "" };
  for (const { text, kind } of paragraphsOf(html, OPENING_PARAGRAPHS)) {
    if (kind === "identifica") opening.title ||= text;
    if (kind === "identifica" || kind === "ementa") continue;
    if (/^art\b/i.test(text)) break;
    if (/^(o|a|os|as|aos)\s/i.test(text)) return { ...opening, preamble: clip(text, PREAMBLE_CHARACTERS) };
    if (text.length < 200 && soundsCollegiate(text)) opening.headings.push(text);
  }
  return opening;
}

/** `posts` are those of its signers. */
export function findAuthor(
  directory: Directory,
  { title, headings, preamble }: Opening,
  posts: string[] = [],
): Authorship | undefined {
  let otherAuthor = false;
  const words = new Words(preamble);
  for (let index = 0; index < words.folded.length; index++) {
    const name = words.nameAt(index, directory);
    const collegiate = /^(conselho|comite|comissao|camara)$/.test(words.folded[index]);
    if (!(name || collegiate) || !LEADS_TO_AUTHOR.test(words.before(index))) continue;
    if (name) return { name, excerpt: preamble };
    otherAuthor = true;
  }
  for (const post of posts) {
    const signer = new Words(post);
    for (const index of signer.folded.keys()) {
      const name = signer.nameAt(index, directory);
      if (name && LEADS_TO_SIGNER.test(signer.before(index))) return { name, excerpt: post };
    }
  }
  // Acronyms are shared: "RESOLUÇÃO CNSP" is also the insurance council's, as its preamble then says.
  if (otherAuthor) return undefined;

  const heading = headings.find((text) => !isGeneric(nameKey(text)) && directory.fits(text).length > 0);
  if (heading) return { name: heading, excerpt: heading };
  const titleWords = new Words(title);
  for (const [index, word] of titleWords.folded.entries()) {
    if (TITLE_SUBJECT.test(word)) break;
    const name = titleWords.nameAt(index, directory);
    if (name) return { name, excerpt: title };
  }
  return undefined;
}

class Words {
  readonly folded: string[];
  readonly #text: string;
  readonly #matches: RegExpExecArray[];

  constructor(text: string) {
    this.#text = text;
    this.#matches = [...text.matchAll(/[\p{L}\p{M}\p{N}+]+/gu)];
    // A month has a million such words, and most need only lower case.
    this.folded = this.#matches.map(([word]) => (/^\w+$/.test(word) ? word.toLowerCase() : fold(word)));
  }

  before(index: number): string {
    return `${this.folded.slice(0, index).join(" ")} `;
  }

  /** The name of a known council that starts at this word, unless it goes on as another body's name. */
  nameAt(index: number, directory: Directory): string | undefined {
    for (const { words, name } of directory.phrasesStartingWith(this.folded[index])) {
      if (!words.every((word, offset) => this.folded[index + offset] === word)) continue;
      const end = index + words.length;
      const [last, next] = [this.#matches[end - 1], this.#matches[end]];
      const gap = next && this.#text.slice(last.index + last[0].length, next.index);
      const continues = gap === " " && /^\p{Lu}/u.test(next[0]) && !AFTER_NAME.test(this.folded[end]);
      // "Conselho Nacional de Saúde Suplementar" is not the health council; an acronym cannot be extended so.
      if (!continues || words.length === 1) return name;
    }
    return undefined;
  }
}
