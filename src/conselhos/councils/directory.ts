// Which council a name means: the directory of known names, the queue of unknown ones, and the decisions about them.
import { closest, distance } from "fastest-levenshtein";
import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { fold, memoize, oneLine } from "../text.js";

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

const TRAILING_ACRONYM = /(?<=\S)(?:\s+[-–—]\s*[^\s()]{2,12}|[-–—]\s+[^\s()]{2,12}|\s*\([^\s()]{2,12}\))\s*$/u;
const COLLEGIATE = /^(conselho|comite|comissao|camara|forum|colegiado)\b/;

export function levelsOf(path: string): string[] {
  return path
    .split("/")
    .map(oneLine)
    .filter((level) => /[\p{L}\p{N}]/u.test(level));
}

/** A name without case, accents, punctuation, repeated spaces or a trailing acronym. A path keeps its slashes. */
export function nameKey(name: string): string {
  return levelsOf(name)
    .map((level) => fold(level.replace(TRAILING_ACRONYM, "")))
    .join("/");
}

export function soundsCollegiate(name: string): boolean {
  return COLLEGIATE.test(fold(name));
}

export function describe({ id, acronym, name }: Council): string {
  return `${name} (${acronym ? `${acronym}, ` : ""}id ${id})`;
}

/** The known councils, by every name, acronym and resolved alias. */
export class Directory {
  readonly councils: Council[];
  readonly #byKey = new Map<string, Council[]>();
  readonly #key = memoize(nameKey);
  readonly #dismissed = new Set<string>();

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
    return new Directory(councils, await connection.query(decided));
  }

  fits(name: string): Council[] {
    return this.#byKey.get(this.#key(name)) ?? [];
  }

  /** The deepest level of a `/` path that fits a council. An alias may span levels, as in `Sudene/Conselho`. */
  locate(path: string): Sighting | undefined {
    const levels = levelsOf(path);
    for (let end = levels.length; end > 0; end--) {
      for (let start = Math.max(0, end - 4); start < end; start++) {
        const name = levels.slice(start, end).join("/");
        const councils = this.fits(name);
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
    const collegiate = levels.filter(soundsCollegiate);
    return (collegiate.length > 0 ? collegiate : levels.slice(-1))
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
