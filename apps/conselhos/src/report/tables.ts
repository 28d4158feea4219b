// The report's tables, as the workbook, the CSV file and the deposit have them.
import type { Table, TableColumn } from "../sheet/write.js";
import { fold } from "../text.js";
import type { Counts, Report } from "./report.js";
import { type LakeAct, variablesOf } from "./sources.js";
import { COVERAGE_NAMES, STATUS_NAMES, TYPOLOGY_NAMES } from "./wording.js";

export interface Column extends TableColumn {
  /** Its name in the deposit, and its line in the codebook. */
  name: string;
  meaning: string;
}

export interface DataTable extends Table {
  columns: Column[];
  meaning: string;
}

type Cell = string | number | null | undefined;

/** A column, and how a row's cell is found. */
export type Field<Row> = [
  header: string,
  name: string,
  kind: TableColumn["kind"] | "text",
  meaning: string,
  cell: (row: Row) => Cell,
];

export function tableOf<Row>(name: string, meaning: string, items: Row[], fields: Field<Row>[]): DataTable {
  const rows = items.map((item) => fields.map((field) => field[4](item) ?? null));
  const columns = fields.map(([header, name, kind, meaning], x) => {
    const longest = rows.reduce((most, row) => Math.max(most, String(row[x] ?? "").length), header.length + 2);
    return { header, name, meaning, kind: kind === "text" ? undefined : kind, width: Math.min(60, longest + 2) };
  });
  return { name, meaning, columns, rows };
}

/** A name that R and Python take unquoted. */
export function identifier(text: string): string {
  return fold(text).replaceAll("+", "mais").replaceAll(" ", "_");
}

function percent(part: number, whole: number): number | null {
  return whole > 0 ? Math.round((1000 * part) / whole) / 10 : null;
}

function countFields({ typologies }: Report): Field<Counts>[] {
  return [
    ...typologies.map(
      (code): Field<Counts> => [
        code,
        `n_${identifier(code)}`,
        "number",
        `Atos do tipo ${code} (${TYPOLOGY_NAMES[code] ?? "tipo próprio"}).`,
        (counts) => counts.typologies[code] ?? 0,
      ],
    ),
    [
      "Sem classificação",
      "n_sem_classificacao",
      "number",
      "Atos ainda não classificados.",
      ({ unclassified }) => unclassified,
    ],
    ["Total", "total", "number", "Atos contados.", ({ acts }) => acts],
  ];
}

function shareFields(report: Report): Field<Counts>[] {
  return [
    ...countFields(report)
      .slice(0, -1)
      .map(
        ([header, name, , , count]): Field<Counts> => [
          `% ${header}`,
          name.replace("n_", "pct_"),
          "decimal",
          `${name}, em porcentagem do total da linha.`,
          (counts) => percent(Number(count(counts)), counts.acts),
        ],
      ),
    [
      "% de todos os atos",
      "pct_de_todos",
      "decimal",
      "O total da linha, em porcentagem de todos os atos contados.",
      ({ acts }) => percent(acts, report.acts),
    ],
  ];
}

function variableFields<Row>(
  { variables }: Report,
  of: "act" | "council",
  valuesOf: (row: Row) => Map<string, string>,
): Field<Row>[] {
  return variables
    .filter((variable) => variable.of === of)
    .map(({ name }) => [
      name,
      `var_${identifier(name)}`,
      "text",
      `Variável própria: ${name}.`,
      (row) => valuesOf(row).get(name),
    ]);
}

const COUNCIL: Field<{ label?: string }> = [
  "Conselho",
  "conselho",
  "text",
  "A sigla, ou o nome se outro conselho tem a mesma.",
  ({ label }) => label,
];
const COUNCIL_ID: Field<{ id?: number }> = ["orgao_id", "orgao_id", "number", "Identifica o conselho.", ({ id }) => id];

/** The paper's table. */
export function byCouncil(report: Report, { total }: { total: boolean }): DataTable {
  type Row = Counts & Partial<Report["councils"][number]>;
  const covered = report.months.filter(({ status }) => status === "complete").length;
  const all: Row = { label: "Total", ...report.totals, summaries: report.summaries };
  return tableOf<Row>(
    "Por conselho",
    "Uma linha por conselho conhecido, com ou sem atos.",
    [...report.councils, ...(total ? [all] : [])],
    [
      COUNCIL,
      ["Nome", "nome", "text", "O nome oficial na data do último ato, ou o atual.", ({ name }) => name],
      ...countFields(report),
      ["Último ato", "ultimo_ato", "date", "Data do último ato, de qualquer origem.", ({ last_act }) => last_act],
      [
        "Situação",
        "situacao",
        "text",
        `${Object.values(STATUS_NAMES).join("; ")}.`,
        ({ status }) => status && STATUS_NAMES[status],
      ],
      [
        "Meses coletados sem ato",
        "meses_sem_ato",
        "number",
        "Meses coletados por inteiro desde o último ato.",
        (row) => row.months_since?.complete,
      ],
      [
        "Meses coletados em parte",
        "meses_em_parte",
        "number",
        "Meses coletados em parte desde o último ato.",
        (row) => row.months_since?.partial,
      ],
      [
        "Meses não coletados",
        "meses_nao_coletados",
        "number",
        "Meses não coletados desde o último ato.",
        (row) => row.months_since?.not_ingested,
      ],
      [
        "A revisar",
        "a_revisar",
        "number",
        "Matérias que podem ser suas e aguardam revisão; não são contadas.",
        (row) => row.awaiting_review,
      ],
      ["Súmulas", "sumulas", "number", "Quantos dos atos contados são súmulas.", ({ summaries }) => summaries],
      ...shareFields(report),
      ["Meses do período", "meses_do_periodo", "number", "Meses que o relatório abrange.", () => report.months.length],
      ["Meses cobertos", "meses_cobertos", "number", "Quantos deles foram coletados por inteiro.", () => covered],
      [
        "% de cobertura",
        "pct_cobertura",
        "decimal",
        "Os meses cobertos, em porcentagem dos meses do período.",
        () => percent(covered, report.months.length),
      ],
      COUNCIL_ID,
      ["SIORG", "codigo_siorg", "number", "O código no cadastro de órgãos do governo federal.", ({ siorg }) => siorg],
      ...variableFields<Row>(report, "council", ({ attributes = {} }) => new Map(Object.entries(attributes))),
    ],
  );
}

export function byYear(report: Report): DataTable {
  const rows = report.councils.flatMap(({ id, label, years }) => years.map((counts) => ({ id, label, ...counts })));
  const covered = (year: number): number =>
    report.months.filter(({ month, status }) => month.startsWith(`${year}-`) && status === "complete").length;
  return tableOf("Por ano", "Uma linha por conselho e ano em que ele tem atos.", rows, [
    COUNCIL,
    ["Ano", "ano", "number", "Ano da publicação.", ({ year }) => year],
    ...countFields(report),
    [
      "Meses cobertos",
      "meses_cobertos",
      "number",
      "Meses desse ano coletados por inteiro.",
      ({ year }) => covered(year),
    ],
    COUNCIL_ID,
  ]);
}

/** Only a month that was read in full can have a zero. */
function actsInMonth(
  { months }: Report["councils"][number],
  { month, status }: Report["months"][number],
): number | null {
  return months[month] ?? (status === "complete" ? 0 : null);
}

export function byMonth({ months, councils }: Report): DataTable {
  type Row = Report["months"][number];
  return tableOf(
    "Por mês",
    "Uma linha por mês. Zero é um mês coletado por inteiro, sem ato; vazio é um mês que não o foi.",
    months,
    [
      ["Mês", "mes", "text", "Ano e mês.", ({ month }) => month],
      [
        "Diário",
        "diario",
        "text",
        `${Object.values(COVERAGE_NAMES).join("; ")}.`,
        ({ status }) => COVERAGE_NAMES[status],
      ],
      ["Dias coletados", "dias_coletados", "number", "Dias cuja edição ordinária foi lida.", ({ days }) => days],
      ...councils
        .filter(({ acts }) => acts > 0)
        .map(
          (council): Field<Row> => [
            council.label,
            `orgao_${council.id}`,
            "number",
            `Atos de ${council.label}.`,
            (month) => actsInMonth(council, month),
          ],
        ),
      [
        "Dias que faltam",
        "dias_que_faltam",
        "text",
        "Dias úteis do mês cuja edição ordinária não foi lida.",
        ({ missing_days }) => missing_days.map((day) => day.slice(8)).join(" ") || null,
      ],
    ],
  );
}

export function byVariable(report: Report): DataTable {
  const rows = report.variables.flatMap(({ values, ...variable }) =>
    values.map((counts) => ({ ...variable, ...counts })),
  );
  return tableOf("Por variável", "Os atos contados, por valor de cada variável própria.", rows, [
    ["Variável", "variavel", "text", "O nome da variável.", ({ name }) => name],
    ["De", "de", "text", "Se descreve o ato ou o conselho.", ({ of }) => (of === "act" ? "ato" : "conselho")],
    ["Valor", "valor", "text", "Vazio para os atos que não têm valor.", ({ value }) => value],
    ...countFields(report),
    ...shareFields(report),
  ]);
}

export function actsTable(
  name: string,
  meaning: string,
  report: Report,
  acts: LakeAct[],
  more: Field<LakeAct>[] = [],
): DataTable {
  const labels = new Map(report.councils.map(({ id, label }) => [id, label]));
  return tableOf(name, meaning, acts, [
    ["ato_id", "ato_id", "number", "Identifica o ato, e nunca passa a outro.", (act) => act.ato_id],
    ["Conselho", "conselho", "text", COUNCIL[3], (act) => labels.get(act.orgao_id)],
    ["Data", "data_publicacao", "date", "Data da publicação.", (act) => act.data_publicacao],
    ["Origem", "origem", "text", "DOU, ou PLANILHA para a planilha histórica.", (act) => act.origem],
    ["Tipologia", "tipologia", "text", "A classificação vigente; vazio se não há.", (act) => act.tipologia_sigla],
    ["Classificado por", "revisor_tipo", "text", "HUMANO, ou PIPELINE para um programa.", (act) => act.revisor_tipo],
    [
      "Atos na matéria",
      "atos_na_materia",
      "number",
      "Quantos atos a matéria parece conter; conta como um.",
      (act) => act.atos_na_materia,
    ],
    ["Referência", "referencia", "text", "O título.", (act) => act.ref_legal],
    ["Ementa", "ementa", "text", "O resumo.", (act) => act.ementa],
    ["Link", "url", "link", "A página no Diário.", (act) => act.url],
    [
      "Natureza",
      "natureza",
      "text",
      "ATO, SUMULA, REPUBLICACAO ou RETIFICACAO, pela redação da matéria.",
      (act) => act.natureza,
    ],
    ...more,
    ...variableFields(report, "act", variablesOf),
  ]);
}

export function correctionsTable(report: Report, corrections: LakeAct[]): DataTable {
  return actsTable("Correções", "Republicações e retificações, que não são contadas.", report, corrections, [
    [
      "Corrige o ato",
      "original_id",
      "number",
      "O ato_id do ato corrigido; vazio se ele não foi encontrado.",
      (act) => act.original_id,
    ],
  ]);
}
