// Which council a name means: the directory of known names, the queue of unknown ones, and the decisions about them.
import { closest, distance } from "fastest-levenshtein";
import { Pg2DeltaError } from "pg2delta";
import type { Connection } from "pg2delta/kit";
import { append, fold, memoize } from "../text.js";
import { isGeneric, levelsOf, nameKey, soundsCollegiate, withParent } from "./names.js";

export interface Council {
  id: number;
  acronym: string | null;
  former_acronym: string | null;
  /** Its latest name. */
  name: string;
  siorg: number | null;
  names: string[];
  synthetic: boolean;
}

/** A name in a source, and the councils that it fits: none, one, or several. */
export interface Sighting {
  name: string;
  councils: Council[];
}

/** A known name as a sentence would have it: folded words. */
interface Phrase {
  words: string[];
  name: string;
}

export function describe({ id, acronym, name }: Pick<Council, "id" | "acronym" | "name">): string {
  return `${name} (${acronym ? `${acronym}, ` : ""}id ${id})`;
}

/** The known councils, by every name, acronym and resolved alias. */
export class Directory {
  readonly councils: Council[];
  readonly #byKey = new Map<string, Council[]>();
  readonly #key = memoize(nameKey);
  readonly #dismissed = new Set<string>();
  /** For the key of each collegiate name that waits or was decided, the parents under which it was seen. */
  readonly #parents = new Map<string, Set<string>>();
  #phrases?: Map<string, Phrase[]>;

  private constructor(councils: Council[], decisions: { nome: string; orgao_id: number | null }[]) {
    this.councils = councils;
    for (const council of councils) {
      const { acronym, former_acronym, names } = council;
      const paired = [acronym, former_acronym].flatMap((short) =>
        short ? [short, ...names.flatMap((name) => [`${name} ${short}`, `${short} ${name}`])] : [],
      );
      for (const key of new Set([...names, ...paired].map(nameKey))) {
        this.#byKey.set(key, [...(this.#byKey.get(key) ?? []), council]);
      }
    }
    // What was decided about a name outranks what it happens to fit.
    for (const { nome, orgao_id } of decisions) {
      const key = nameKey(nome);
      const decided = councils.filter(({ id }) => id === orgao_id);
      this.#byKey.set(key, decided);
      if (orgao_id === null) this.#dismissed.add(key);
    }
  }

  /** The demo's councils are left out unless asked for, so that no real act joins them. */
  static async load(connection: Connection, { synthetic = false } = {}): Promise<Directory> {
    const councils = await connection.query<Council>(
      `select orgao.id, sigla as acronym, sigla_anterior as former_acronym, codigo_siorg as siorg,
         sintetico as synthetic,
         (array_agg(nome order by inicio desc nulls last))[1] as name,
         array_agg(nome order by inicio nulls first) as names
       from orgao inner join orgao_nome on orgao_nome.orgao_id = orgao.id
       where $1 or not sintetico
       group by orgao.id order by orgao.id`,
      [synthetic],
    );
    const decided = "select nome, orgao_id from orgao_alias where status in ('RESOLVIDO', 'DESCARTADO') order by id";
    const directory = new Directory(councils, await connection.query(decided));
    const seen = await connection.query<{ path: string }>(
      "select categoria as path from materia_pendente union select nome from orgao_alias where nome like '%/%'",
    );
    directory.notePaths(seen.map(({ path }) => path));
    return directory;
  }

  /** Learns which names several bodies share. */
  notePaths(paths: string[]): void {
    for (const levels of paths.map(levelsOf)) {
      for (const [index, level] of levels.entries()) {
        const key = this.#key(level);
        if (index === 0 || !soundsCollegiate(key)) continue;
        this.#parents.set(key, (this.#parents.get(key) ?? new Set()).add(this.#key(withParent(levels, index))));
      }
    }
  }

  /** Whether a name needs its parent: it is generic, or was seen under several. A national body is only one. */
  needsParent(name: string): boolean {
    const key = this.#key(name);
    const shared = (this.#parents.get(key)?.size ?? 0) > 1 && !/\b(nacional|federal|interministerial)\b/.test(key);
    return soundsCollegiate(key) && (isGeneric(key) || (shared && !this.#byKey.has(key)));
  }

  /** Longest first. A generic name counts only with its parent, as in "Comitê-Executivo de Gestão da CAMEX". */
  phrasesStartingWith(word: string): Phrase[] {
    if (!this.#phrases) {
      this.#phrases = new Map();
      const phrases = [...this.#byKey.keys()]
        .filter((key) => this.fits(key).length > 0 && !isGeneric(key))
        .flatMap((name) => {
          const [unit, parent] = name.split("/").reverse();
          const texts = parent ? [`${unit} da ${parent}`, `${unit} do ${parent}`] : [unit];
          return texts.map((text) => ({ words: text.split(" "), name }));
        });
      for (const phrase of phrases.sort((a, b) => b.words.length - a.words.length)) {
        append(this.#phrases, phrase.words[0], phrase);
      }
    }
    return this.#phrases.get(word) ?? [];
  }

  fits(name: string): Council[] {
    return this.#byKey.get(this.#key(name)) ?? [];
  }

  /**
   * The deepest level of a `/` path that fits a council. An alias may span levels, as in `Sudene/Conselho`.
   * Under a parent, a generic name fits only by such an alias, or with the council's acronym beside it.
   */
  locate(path: string): Sighting | undefined {
    const levels = levelsOf(path);
    for (let end = levels.length; end > 0; end--) {
      for (let start = Math.max(0, end - 4); start < end; start++) {
        const name = levels.slice(start, end).join("/");
        const byAcronym = start > 0 && isGeneric(this.#key(name));
        const councils = this.fits(name).filter(
          ({ acronym }) => !byAcronym || (acronym && fold(name).endsWith(` ${fold(acronym)}`)),
        );
        if (councils.length > 0) return { name, councils };
      }
    }
    return undefined;
  }

  /** The one council that a path names, if there is just one. */
  councilOf(path: string): Council | undefined {
    const councils = this.locate(path)?.councils;
    return councils?.length === 1 ? councils[0] : undefined;
  }

  /** The names in a path that are worth recording: the one that fits, else the collegiate ones, else the last. */
  sightings(path: string): Sighting[] {
    const found = this.locate(path);
    if (found) return [found];
    const levels = levelsOf(path);
    const collegiate = [...levels.keys()].filter((index) => soundsCollegiate(levels[index]));
    return (collegiate.length > 0 ? collegiate : [...levels.keys()].slice(-1))
      .filter((index) => !this.#dismissed.has(this.#key(levels[index])))
      .map((index) => (this.needsParent(levels[index]) ? withParent(levels, index) : levels[index]))
      .filter((name) => !this.#dismissed.has(this.#key(name)))
      .map((name) => ({ name, councils: [] }));
  }

  /** A council whose name is a typo or a small word away. */
  similar(name: string): Council | undefined {
    const key = nameKey(name);
    const nearest = closest(key, [...this.#byKey.keys(), ""]);
    return distance(key, nearest) <= Math.min(4, key.length / 5) ? this.#byKey.get(nearest)?.[0] : undefined;
  }

  /** The council that the user means by an id, an acronym or a name. */
  choose(text: string): Council {
    const found = /^\d+$/.test(text) ? this.councils.filter(({ id }) => id === Number(text)) : this.fits(text);
    if (found.length === 1) return found[0];
    if (found.length > 1) {
      throw new Pg2DeltaError("USAGE", `"${text}" fits several councils: ${found.map(describe).join("; ")}`, {
        remedy: "Give its id or its full name.",
      });
    }
    const similar = this.similar(text);
    throw new Pg2DeltaError("NOT_FOUND", `no council is known as "${text}"`, {
      remedy: `${similar ? `Did you mean ${describe(similar)}? ` : ""}\`conselhos councils\` lists them.`,
    });
  }
}
