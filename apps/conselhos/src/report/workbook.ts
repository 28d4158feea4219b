import { type TableColumn, writeWorkbook } from "../sheet/write.js";
import type { LakeAct } from "./acts.js";
import type { Counts, Report } from "./report.js";
import { COVERAGE_NAMES, provenance, STATUS_NAMES, silenceRule, TYPOLOGY_NAMES } from "./wording.js";

const text = (header: string, width: number): TableColumn => ({ header, width });
const number = (header: string): TableColumn => ({ header, width: Math.max(9, header.length + 4), kind: "number" });
const date = (header: string): TableColumn => ({ header, width: 13, kind: "date" });

/** The report's tables, the acts behind them, and where they came from. */
export function reportWorkbook(report: Report, acts: LakeAct[]): Promise<Uint8Array> {
  const { councils, typologies, months } = report;
  const council = text("Conselho", 18);
  const countColumns = [...typologies, "Sem classificação", "Total"].map(number);
  const countsOf = (counts: Counts): number[] => [
    ...typologies.map((code) => counts.typologies[code] ?? 0),
    counts.unclassified,
    counts.acts,
  ];
  const labels = new Map(councils.map(({ id, label }) => [id, label]));
  return writeWorkbook([
    {
      name: "Por conselho",
      columns: [
        council,
        text("Nome", 55),
        ...countColumns,
        date("Último ato"),
        text("Situação", 21),
        ...["Meses coletados sem ato", "Meses coletados em parte", "Meses não coletados"].map(number),
      ],
      rows: councils.map((each) => [
        each.label,
        each.name,
        ...countsOf(each),
        each.last_act,
        STATUS_NAMES[each.status],
        each.months_since.complete,
        each.months_since.partial,
        each.months_since.not_ingested,
      ]),
    },
    {
      name: "Por ano",
      columns: [council, number("Ano"), ...countColumns],
      rows: councils.flatMap(({ label, years }) => years.map((counts) => [label, counts.year, ...countsOf(counts)])),
    },
    {
      name: "Por mês",
      columns: [
        text("Mês", 10),
        text("Diário", 18),
        number("Dias coletados"),
        ...councils.map(({ label }) => number(label)),
      ],
      // Only a month that was ingested in full can have a zero.
      rows: months.map(({ month, status, days }) => [
        month,
        COVERAGE_NAMES[status],
        days,
        ...councils.map((each) => each.months[month] ?? (status === "complete" ? 0 : null)),
      ]),
    },
    {
      name: "Atos",
      columns: [
        number("ato_id"),
        council,
        date("Data"),
        text("Origem", 11),
        text("Tipologia", 12),
        text("Classificado por", 18),
        number("Atos na matéria"),
        text("Referência", 50),
        text("Ementa", 80),
        { header: "Link", width: 40, kind: "link" },
      ],
      rows: acts.map((act) =>
        [
          act.ato_id,
          labels.get(act.orgao_id),
          act.data_publicacao,
          act.origem,
          act.tipologia_sigla,
          act.revisor_tipo,
          act.atos_na_materia,
          act.ref_legal,
          act.ementa,
          act.url,
        ].map((value) => value ?? null),
      ),
    },
    {
      name: "Fonte",
      columns: [text("Item", 26), text("Descrição", 110)],
      rows: [
        ...provenance(report),
        ["Situação", silenceRule(report)],
        [
          "Por mês",
          "Zero é um mês coletado por inteiro, sem ato. Célula vazia é um mês que não foi coletado por inteiro.",
        ],
        ...typologies.map((code) => [code, TYPOLOGY_NAMES[code] ?? null]),
      ],
      lines: 6,
    },
  ]);
}
