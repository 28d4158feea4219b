import { writeWorkbook } from "../sheet/write.js";
import type { Study } from "./report.js";
import { actsTable, byCouncil, byMonth, byVariable, byYear, correctionsTable } from "./tables.js";
import { provenance, silenceRule, TYPOLOGY_NAMES } from "./wording.js";

/** The report's tables, the acts behind them, and where they came from. */
export function reportWorkbook({ report, acts, corrections }: Study): Promise<Uint8Array> {
  const tables = [
    byCouncil(report, { total: true }),
    byYear(report),
    byMonth(report),
    ...(report.variables.length > 0 ? [byVariable(report)] : []),
    actsTable("Atos", "Os atos contados.", report, acts),
    ...(corrections.length > 0 ? [correctionsTable(report, corrections)] : []),
  ];
  return writeWorkbook([
    ...tables,
    {
      name: "Fonte",
      columns: [
        { header: "Item", width: 26 },
        { header: "Descrição", width: 110 },
      ],
      rows: [
        ...provenance(report),
        ["Situação", silenceRule(report)],
        ...tables.map(({ name, meaning }) => [name, meaning]),
        ...report.typologies.map((code) => [code, TYPOLOGY_NAMES[code] ?? null]),
      ],
      lines: 6,
    },
  ]);
}
