// The Portuguese that the report's page and workbook share.
import type { MonthCoverage } from "./coverage.js";
import type { CouncilReport, Report } from "./report.js";

export const STATUS_NAMES: Record<CouncilReport["status"], string> = {
  silent: "Em silêncio",
  unknown: "Sem dados para dizer",
  active: "Ativo",
};

export const COVERAGE_NAMES: Record<MonthCoverage["status"], string> = {
  complete: "coletado",
  partial: "coletado em parte",
  not_ingested: "não coletado",
};

export const TYPOLOGY_NAMES: Record<string, string | undefined> = {
  DEF: "define a política",
  FISC: "fiscaliza",
  GEST: "administra",
  AUTO: "regula o próprio conselho",
  IP: "conduz outras instâncias",
  99: "fora da tipologia",
};

export function brazilianDate(day: string): string {
  return day.split("-").reverse().join("/");
}

export function counted(count: number, one: string, many: string): string {
  return `${count.toLocaleString("pt-BR")} ${count === 1 ? one : many}`;
}

export function silenceRule({ silent_after }: Report): string {
  const months = counted(silent_after, "mês", "meses");
  return (
    `Um conselho está em silêncio quando, depois do seu último ato, o Diário foi coletado por inteiro em pelo menos ${months}. ` +
    `Está ativo se o último ato tem menos de ${months}. Nos demais casos faltam meses coletados para dizer. ` +
    "Contam-se os meses fechados até o fim do período, e os atos de qualquer origem. Conselhos sem nenhum ato até então não aparecem."
  );
}

/** What a reader needs to cite the figures, and to get them again. */
export function provenance(report: Report): [label: string, text: string][] {
  const { version, as_of, filters, councils, excluded, synthetic, several_acts, command } = report;
  const origins = { DOU: "só o Diário Oficial da União", PLANILHA: "só a planilha histórica" };
  const lines: [string, string | false][] = [
    ["Fonte", `Versão ${version} da tabela atos do lake. Conta-se a versão mais nova de cada ato.`],
    ["Data de referência", brazilianDate(as_of)],
    ["Anos", filters.years ? [...new Set(filters.years)].join(" a ") : "todos"],
    [
      "Origem",
      filters.origin
        ? origins[filters.origin]
        : "Diário Oficial da União e planilha histórica; um ato que esteja em ambos conta duas vezes",
    ],
    [
      "Conselhos",
      filters.councils.length > 0 ? councils.map(({ label }) => label).join("; ") : "todos os que têm atos",
    ],
    ["Excluídos", excluded.length > 0 && excluded.join("; ")],
    ["Atos sintéticos", synthetic > 0 && `${synthetic}, da demonstração; não são dados reais`],
    ["Matérias com vários atos", several_acts > 0 && `${several_acts}; cada uma conta como um ato`],
    ["Para reproduzir", command],
  ];
  return lines.filter((line): line is [string, string] => line[1] !== false);
}
