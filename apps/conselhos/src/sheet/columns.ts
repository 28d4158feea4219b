import { Pg2DeltaError } from "pg2delta";
import { fold } from "../text.js";
import { type Row, textOf } from "./grid.js";

/** The headers that each field is found by, best first. TEMA is the full text where another column is the summary. */
const HEADERS = {
  id: ["ID_VERSAO", "ID_PLANILHA"],
  date: ["DATA_PUBLICACAO", "DATA DE PUBLICACAO", "DATA DA PUBLICACAO", "ANO E DATA", "DATA E ANO", "DATA"],
  council: ["CONSELHO", "ORGAO", "SIGLA"],
  reference: ["DISP_LEG", "DIS_LEG", "REF_LEGAL", "DISPOSITIVO LEGAL"],
  summary: ["EMENTA", "TEMA_RESUM", "TEMA_RESUMO", "TEMA_RESUMIDO", "RESUMO", "TEMA"],
  typology: ["TIPOL_DECIS", "TIPOLOGIA", "TIPO INCIDENCIA (GERAL)", "TIPO INCIDENCIA", "TIPO DE INCIDENCIA"],
  content: ["CONTEUDO", "TEXTO", "TEMA"],
};

export type Field = keyof typeof HEADERS;

export type Headers = Record<Field, string[]>;

export type Columns = Partial<Record<Field, number>>;

export const FIELDS = Object.keys(HEADERS) as Field[];

/** The usual headers, behind any that the user maps as `field=HEADER`. */
export function parseMapping(mappings: string[]): { headers: Headers; mapped: [Field, string][] } {
  const headers = { ...HEADERS };
  const mapped = mappings.toReversed().map((mapping): [Field, string] => {
    const [, name = "", header = ""] = /^(.*?)=(.*)$/s.exec(mapping) ?? [];
    const field = FIELDS.find((known) => known === fold(name));
    if (!field || !fold(header)) {
      throw new Pg2DeltaError("USAGE", `--column "${mapping}" is not field=HEADER`, {
        remedy: `Write it as --column date="Data da reunião". The fields are ${FIELDS.join(", ")}.`,
      });
    }
    // A header that is mapped to one field no longer serves another.
    for (const other of FIELDS) headers[other] = headers[other].filter((usual) => !isHeader(usual, header));
    headers[field] = [header, ...headers[field]];
    return [field, header];
  });
  return { headers, mapped };
}

/** Whether a cell is that header, with or without a remark in brackets after it, as in `DATA (MÊS/DIA/ANO)`. */
export function isHeader(cell: string, header: string): boolean {
  return [cell, withoutRemark(cell)].some((text) => headerKey(text) === headerKey(header));
}

export function isUsualHeader(field: Field, cell: string): boolean {
  return HEADERS[field].some((header) => isHeader(cell, header));
}

/** Where each field is, if this row is a header: one that names at least the `required` fields. */
export function findColumns<Name extends string>(
  { cells }: Row,
  headers: Record<Name, string[]>,
  required: NoInfer<Name>[],
): Partial<Record<Name, number>> | undefined {
  const texts = Array.from(cells, (cell) => textOf(cell).slice(0, 200));
  const readings = [texts.map(headerKey), texts.map((text) => headerKey(withoutRemark(text)))];
  const columns: Partial<Record<Name, number>> = {};
  for (const field of Object.keys(headers) as Name[]) {
    columns[field] = headers[field]
      .flatMap((header) => readings.map((keys) => keys.indexOf(headerKey(header))))
      .find((index) => index >= 0 && !Object.values(columns).includes(index));
    if (columns[field] === undefined && required.includes(field)) return undefined;
  }
  return columns;
}

export function headerKey(header: string): string {
  return fold(header).replaceAll(" ", "");
}

/** Also drops a date format that stands without brackets, as in `DATA MM/DD/AAAA`. */
function withoutRemark(header: string): string {
  return header
    .normalize("NFKC")
    .replace(/\s*[([].*$/s, "")
    .replace(/(?<=\S)[\s_:-]+\p{L}{1,5}(?:[/.-]\p{L}{1,5}){2}\s*$/u, "");
}
