import { type Act, TYPOLOGIES, type Typology } from "../model.js";

const SHEET_ACTS = 215;
const GAZETTE_ACTS = 96;

/** Invented councils, so that no synthetic act is ever ascribed to a real one. */
export const DEMO_COUNCILS = [
  { acronym: "DEMO-AGUA", name: "Conselho Sintético das Águas" },
  { acronym: "DEMO-CULT", name: "Conselho Sintético de Cultura" },
  { acronym: "DEMO-EDU", name: "Conselho Sintético de Educação" },
  { acronym: "DEMO-HAB", name: "Conselho Sintético de Habitação" },
  { acronym: "DEMO-SAUDE", name: "Conselho Sintético de Saúde" },
  { acronym: "DEMO-TRAB", name: "Conselho Sintético do Trabalho" },
];

const SUMMARIES: Record<Typology, string> = {
  DEF: "Estabelece diretrizes para",
  FISC: "Aprecia a prestação de contas sobre",
  GEST: "Aprova a distribuição de recursos para",
  AUTO: "Institui comissão interna sobre",
  IP: "Convoca a conferência nacional sobre",
  99: "Registra moção sobre",
};

const SUBJECTS = ["o plano decenal", "a formação de agentes", "o fundo nacional", "a rede de atendimento"];

const WORDS = `ação acompanhamento análise aplicação atendimento avaliação cadastro câmara comissão competência conselho
  controle critério da de deliberação diretriz disposto do e em entidade estadual execução federal financiamento fundo
  gestão informação município nacional no norma o orçamento órgão para parecer participação plano plenário política
  por prazo processo programa projeto proposta pública que recurso regimento relatório representante reunião
  secretaria serviço sistema social sociedade técnica termo união vigência`.split(/\s+/);

export interface DemoAct {
  act: Act;
  /** What a program said, and what a person said; either may be missing. */
  byProgram?: { typology: Typology; confidence: number };
  byPerson?: Typology;
}

/** Whole numbers below a bound, from a xorshift generator: the same on every run. */
function createRandom(): (bound: number) => number {
  let state = 20030101;
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % bound;
  };
}

function html(title: string, bytes: number, random: (bound: number) => number): string {
  let text = `<p class="identifica">${title}</p><p>Texto sintético, gerado para demonstração.</p>`;
  for (let article = 1, size = Buffer.byteLength(text); size < bytes; article++) {
    let paragraph = `<p>Art. ${article}.`;
    for (let words = 15 + random(30); words > 0; words--) paragraph += ` ${WORDS[random(WORDS.length)]}`;
    paragraph += ".</p>";
    text += paragraph;
    size += Buffer.byteLength(paragraph);
  }
  return text;
}

/** Per unit of `scale`: 215 spreadsheet acts of 2003–2020, then 96 gazette acts of `month` with 2 to 42 KB of HTML. */
export function* generateActs(councilIds: number[], scale: number, month: string): Generator<DemoAct> {
  const random = createRandom();
  const twoDigits = (value: number): string => String(value).padStart(2, "0");
  for (let number = 1; number <= (SHEET_ACTS + GAZETTE_ACTS) * scale; number++) {
    const typology = TYPOLOGIES[random(TYPOLOGIES.length)];
    const fromSheet = number <= SHEET_ACTS * scale;
    const year = 2003 + Math.floor((18 * (number - 1)) / (SHEET_ACTS * scale));
    const date = `${fromSheet ? `${year}-${twoDigits(1 + random(12))}` : month}-${twoDigits(1 + random(28))}`;
    const common = {
      orgao_id: councilIds[random(councilIds.length)],
      data_publicacao: date,
      tipo_ato: "Resolução",
      ref_legal: `Resolução sintética nº ${number}`,
      ementa: `[SINTÉTICO] ${SUMMARIES[typology]} ${SUBJECTS[random(SUBJECTS.length)]}.`,
      sintetico: true,
    };
    if (fromSheet) {
      yield { act: { ...common, origem: "PLANILHA", id_planilha: `demo-${number}` }, byPerson: typology };
      continue;
    }
    const conteudo = html(common.ref_legal, 2048 + random(39 * 1024), random);
    yield {
      act: { ...common, origem: "DOU", id_dou: `demo-${number}`, edicao: "DO1", conteudo },
      byProgram: number % 4 === 0 ? undefined : { typology, confidence: (50 + random(50)) / 100 },
      byPerson: number % 4 === 1 ? typology : undefined,
    };
  }
}
