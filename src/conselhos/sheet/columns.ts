import { Pg2DeltaError } from "../../errors.js";
import { fold } from "../text.js";
import { type Row, textOf } from "./grid.js";

/** The headers that each field is found by, best first. */
const HEADERS = {
  id: ["ID_VERSAO", "ID_PLANILHA"],
  date: ["DATA_PUBLICACAO", "DATA DE PUBLICACAO", "DATA"],
  council: ["CONSELHO", "ORGAO", "SIGLA"],
  reference: ["DISP_LEG", "REF_LEGAL"],
  summary: ["EMENTA", "TEMA"],
  typology: ["TIPOL_DECIS", "TIPOLOGIA"],
  content: ["CONTEUDO", "TEXTO"],
};

export type Field = keyof typeof HEADERS;

export type Headers = Record<Field, string[]>;

export type Columns = Partial<Record<Field, number>>;

const FIELDS = Object.keys(HEADERS) as Field[];

/** The usual headers, behind any that the user maps as `field=HEADER`. */
export function parseMapping(mappings: string[]): { headers: Headers; mapped: string[] } {
  const headers = { ...HEADERS };
  const mapped = mappings.toReversed().map((mapping) => {
    const [, name = "", header = ""] = /^(.*?)=(.*)$/s.exec(mapping) ?? [];
    const field = FIELDS.find((known) => known === fold(name));
    if (!field || !fold(header)) {
      throw new Pg2DeltaError("USAGE", `--column "${mapping}" is not field=HEADER`, {
        remedy: `Write it as --column date="Data da reunião". The fields are ${FIELDS.join(", ")}.`,
      });
    }
    // A header that is mapped to one field no longer serves another.
    for (const other of FIELDS) headers[other] = headers[other].filter((usual) => !sameHeader(usual, header));
    headers[field] = [header, ...headers[field]];
    return header;
  });
  return { headers, mapped };
}

export function sameHeader(a: string, b: string): boolean {
  return headerKey(a) === headerKey(b);
}

/** Where each field is, if this row is a header: one that names at least the id and the date. */
export function findColumns({ cells }: Row, headers: Headers): Columns | undefined {
  const keys = Array.from(cells, (cell) => headerKey(textOf(cell).slice(0, 200)));
  const columns: Columns = {};
  for (const field of FIELDS) {
    columns[field] = headers[field].map((header) => keys.indexOf(headerKey(header))).find((index) => index >= 0);
    if (columns[field] === undefined && (field === "id" || field === "date")) return undefined;
  }
  return columns;
}

function headerKey(header: string): string {
  return fold(header).replaceAll(" ", "");
}
