// The Portuguese that the report's page and workbook share.
import { downloadCommands, type MonthCoverage } from "./coverage.js";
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
  return (
    `A situação considera os últimos meses fechados do período (${silent_after}), e os atos de qualquer origem. ` +
    "Está ativo o conselho que publicou desde então. Está em silêncio o que não publicou, se todos esses meses foram " +
    "coletados por inteiro e nenhuma matéria sua aguarda revisão. Nos demais casos não se sabe. " +
    "Um mês está coletado por inteiro quando foi lida a edição ordinária de cada dia útil."
  );
}

export const BEHIND_WARNING =
  "O banco tem mudanças que esta versão do lake não tem. Rode make cdc e gere o relatório de novo.";

/** What is missing before a council can be called silent. */
export function downloadAdvice({ to_download }: Report): string | false {
  const commands = downloadCommands(to_download);
  return (
    commands.length > 0 &&
    `Faltam edições recentes para dizer quem está em silêncio. Baixe-as com: ${commands.join("; ")}`
  );
}

/** What a reader needs to cite the figures, and to get them again. */
export function provenance(report: Report): [label: string, text: string][] {
  const {
    version,
    as_of,
    filters,
    councils,
    excluded,
    synthetic,
    several_acts,
    summaries,
    corrections,
    months,
    command,
  } = report;
  const covered = months.filter(({ status }) => status === "complete").length;
  const origins = { DOU: "só o Diário Oficial da União", PLANILHA: "só a planilha histórica" };
  const lines: [string, string | false][] = [
    ["Atenção", report.behind && BEHIND_WARNING],
    ["Fonte", `Versão ${version} da tabela atos do lake. Conta-se a versão mais nova de cada decisão.`],
    ["Data de referência", brazilianDate(as_of)],
    ["Anos", filters.years ? [...new Set(filters.years)].join(" a ") : "todos"],
    [
      "Origem",
      filters.origin
        ? origins[filters.origin]
        : "Diário Oficial da União e planilha histórica; um ato que esteja em ambos conta duas vezes",
    ],
    ["Conselhos", filters.councils.length > 0 ? councils.map(({ label }) => label).join("; ") : "todos os conhecidos"],
    ["Excluídos", excluded.length > 0 && excluded.join("; ")],
    ["Atos sintéticos", synthetic > 0 && `${synthetic}, da demonstração; não são dados reais`],
    ["Matérias com vários atos", several_acts > 0 && `${several_acts}; cada uma conta como um ato`],
    ["Súmulas", summaries > 0 && `${summaries}; cada uma conta como um ato`],
    ["Republicações e retificações", corrections > 0 && `${corrections}; não são contadas`],
    ["Cobertura", `O Diário foi coletado por inteiro em ${covered} de ${counted(months.length, "mês", "meses")}.`],
    ["A baixar", downloadAdvice(report)],
    ["Para reproduzir", command],
  ];
  return lines.filter((line): line is [string, string] => line[1] !== false);
}
