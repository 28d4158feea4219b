// The deposit: a folder with which another researcher can check a report. https://specs.frictionlessdata.io/data-package/
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type DeltaTable, Pg2DeltaError } from "pg2delta";
import { RecordWriter, writeAtomically } from "pg2delta/kit";
import { plainText } from "../html.js";
import { csvText } from "../sheet/write.js";
import { oneLine } from "../text.js";
import type { Report, Study } from "./report.js";
import { type LakeAct, type Sources, variablesOf } from "./sources.js";
import {
  actsTable,
  byCouncil,
  byMonth,
  byVariable,
  byYear,
  correctionsTable,
  type DataTable,
  type Field,
  identifier,
  tableOf,
} from "./tables.js";
import { provenance, silenceRule, TYPOLOGY_NAMES } from "./wording.js";

const DESCRIPTOR = "datapackage.json";
const CODEBOOK = "codebook.md";
const TITLE = "Atos dos conselhos nacionais";
const GROUP_ROWS = 2000;

/** Each kind of column, in Table Schema and in Parquet. */
const TYPES = {
  text: ["string", "string"],
  link: ["string", "string"],
  number: ["integer", "int"],
  decimal: ["number", "double"],
  date: ["date", "date"],
} as const;

const KEYS: Record<string, string[] | undefined> = {
  atos: ["ato_id"],
  correcoes: ["ato_id"],
  textos: ["ato_id"],
  por_conselho: ["orgao_id"],
  por_ano: ["orgao_id", "ano"],
  por_mes: ["mes"],
};

export interface Reviewer {
  id: number;
  nome: string;
}

/** Her own columns may say who coded a row. Replaces each name there with its number, and tells if it found any. */
export function hideNames({ atos, conselhos }: Sources, reviewers: Reviewer[]): boolean {
  const patterns = reviewers
    .toSorted((a, b) => b.nome.length - a.nome.length)
    .map(({ id, nome }) => {
      // Whatever the case, the accents and what stands between the words.
      const words =
        nome
          .normalize("NFD")
          .replace(/\p{M}/gu, "")
          .match(/[\p{L}\p{N}]+/gu) ?? [];
      const name = words.map((word) => word.replace(/./gu, "$&\\p{M}*")).join("[^\\p{L}\\p{N}]+");
      return { id, pattern: new RegExp(`(?<![\\p{L}\\p{M}])${name}(?![\\p{L}\\p{M}])`, "giu") };
    });
  let found = false;
  const hide = (text: string): string => {
    const hidden = patterns.reduce((rest, { id, pattern }) => rest.replace(pattern, `#${id}`), text.normalize("NFD"));
    if (hidden === text.normalize("NFD")) return text;
    found = true;
    return hidden.normalize("NFC");
  };
  for (const row of [...atos.rows, ...conselhos.rows]) {
    row.variaveis = JSON.stringify(Object.fromEntries([...variablesOf(row)].map((pair) => pair.map(hide))));
  }
  return found;
}

/** Returns the paths of the files. `named` are the reviewers whose names go in, if any do. */
export async function writeDeposit(
  folder: string,
  study: Study,
  acts: DeltaTable,
  named?: Reviewer[],
): Promise<string[]> {
  const tables = await tablesOf(study, acts, named);
  const names = tables.flatMap(({ name }) => [`${identifier(name)}.csv`, `${identifier(name)}.parquet`]);
  const present = existsSync(folder) ? readdirSync(folder).filter((name) => !name.startsWith(".")) : [];
  const isDeposit = present.includes(CODEBOOK) && readFileSync(join(folder, CODEBOOK), "utf8").startsWith(`# ${TITLE}`);
  if (present.length > 0 && !isDeposit) {
    throw new Pg2DeltaError("USAGE", `${folder} holds other files`, { remedy: "Name a new folder with --output." });
  }
  const write = async (path: string, pieces: Iterable<string | Uint8Array>): Promise<object> => {
    const hash = createHash("sha256");
    let bytes = 0;
    await writeAtomically(join(folder, path), async (handle) => {
      for (const piece of pieces) {
        hash.update(piece);
        bytes += Buffer.byteLength(piece);
        await handle.writeFile(piece);
      }
    });
    return { path, bytes, hash: `sha256:${hash.digest("hex")}` };
  };

  // The descriptor is removed first and written last, so a folder that has one is whole.
  rmSync(join(folder, DESCRIPTOR), { force: true });
  const { report } = study;
  const resources: object[] = [{ name: "codebook", ...(await write(CODEBOOK, [codebook(report, tables)])) }];
  for (const table of tables) {
    const name = identifier(table.name);
    const fields = table.columns.map(({ name, header, kind, meaning }) => {
      return { name, title: header, type: TYPES[kind ?? "text"][0], description: meaning };
    });
    const csv = await write(
      `${name}.csv`,
      csvText(
        fields.map(({ name }) => name),
        table.rows,
      ),
    );
    const parquet = await write(`${name}.parquet`, [parquetOf(table)]);
    const schema = { fields, primaryKey: KEYS[name] };
    resources.push(
      {
        name,
        description: table.meaning,
        ...csv,
        profile: "tabular-data-resource",
        format: "csv",
        encoding: "utf-8",
        dialect: { delimiter: "," },
        schema,
      },
      // As a table, frictionless would read it through pandas, and take a null for NaN.
      { name: `${name}-parquet`, description: `O mesmo que ${name}.csv.`, ...parquet, type: "file", format: "parquet" },
    );
  }
  const { version, coverage_version, councils_version, as_of, filters, command } = report;
  const descriptor = {
    name: "atos-dos-conselhos",
    title: TITLE,
    description: provenance(report)
      .map((line) => line.join(": "))
      .join("\n\n"),
    sources: [{ title: "Diário Oficial da União, Imprensa Nacional", path: "https://www.in.gov.br/" }],
    lake: {
      versions: { atos: version, edicoes: coverage_version, conselhos: councils_version },
      as_of,
      filters,
      command,
    },
    resources,
  };
  await write(DESCRIPTOR, [`${JSON.stringify(descriptor, null, 2)}\n`]);
  return [DESCRIPTOR, CODEBOOK, ...names].map((name) => join(folder, name));
}

async function tablesOf(
  { report, acts, corrections }: Study,
  lake: DeltaTable,
  named?: Reviewer[],
): Promise<DataTable[]> {
  const more: Field<LakeAct>[] = [
    ["orgao_id", "orgao_id", "number", "Identifica o conselho.", (act) => act.orgao_id],
    ["idMateria", "id_dou", "text", "Identifica a matéria no Diário.", (act) => act.id_dou],
    ["Id na planilha", "id_planilha", "text", "Identifica o ato na planilha histórica.", (act) => act.id_planilha],
    ["Espécie", "tipo_ato", "text", "Resolução, portaria etc., segundo o Diário.", (act) => act.tipo_ato],
    [
      "revisor_id",
      "revisor_id",
      "number",
      "Um número para cada revisor; nas variáveis próprias, #3 é o revisor 3.",
      (act) => act.revisor_id,
    ],
  ];
  if (named)
    more.push([
      "Revisor",
      "revisor",
      "text",
      "Quem classificou.",
      (act) => named.find(({ id }) => id === act.revisor_id)?.nome,
    ]);

  const wanted = new Set([...acts, ...corrections].map(({ ato_id }) => ato_id));
  const texts: { id: number; text: string }[] = [];
  const hasText = lake.schema.fields.some(({ name }) => name === "conteudo");
  for await (const { ato_id, origem, conteudo } of hasText
    ? lake.rows({ columns: ["ato_id", "origem", "conteudo"] })
    : []) {
    if (typeof conteudo !== "string" || !wanted.has(Number(ato_id))) continue;
    texts.push({ id: Number(ato_id), text: origem === "DOU" ? plainText(conteudo) : conteudo });
  }
  return [
    actsTable("Atos", "Os atos contados: uma linha por decisão, na sua versão mais nova.", report, acts, more),
    correctionsTable(report, corrections),
    tableOf(
      "Textos",
      "O texto dos atos e das correções que o têm.",
      texts.sort((a, b) => a.id - b.id),
      [
        ["ato_id", "ato_id", "number", "Identifica o ato.", ({ id }) => id],
        ["Texto", "texto", "text", "Sem marcação, com um parágrafo por linha.", ({ text }) => text || null],
      ],
    ),
    byCouncil(report, { total: false }),
    byYear(report),
    byMonth(report),
    byVariable(report),
  ];
}

function parquetOf({ columns, rows }: DataTable): Uint8Array {
  const writer = new RecordWriter(
    Object.fromEntries(columns.map(({ name, kind }) => [name, TYPES[kind ?? "text"][1]])),
  );
  writer.write(
    rows.map((row) => Object.fromEntries(columns.map(({ name }, x) => [name, row[x]]))),
    GROUP_ROWS,
  );
  return writer.finish();
}

function codebook(report: Report, tables: DataTable[]): string {
  const text = (value: string): string => oneLine(value).replace(/[\\`*[\]<>|&]/g, "\\$&");
  const list = (lines: string[][]): string =>
    lines.map(([term, meaning]) => `- **${text(term)}**: ${text(meaning)}`).join("\n");
  const blocks = [
    `# ${TITLE}: livro de códigos`,
    list(provenance(report)),
    "Cada tabela vem em CSV (UTF-8, com vírgula e ponto decimal) e em Parquet. Célula vazia é valor ausente. No CSV, um texto " +
      "que uma planilha tomaria por fórmula leva um apóstrofo à frente; o Parquet o traz como é. " +
      `O arquivo ${DESCRIPTOR} tem o esquema e o SHA-256 de cada um.`,
    "## Situação",
    silenceRule(report),
    "## Tipologia",
    list(report.typologies.map((code) => [code, TYPOLOGY_NAMES[code] ?? "tipo próprio"])),
    ...tables.flatMap(({ name, meaning, columns, rows }) => [
      `## ${identifier(name)}`,
      `${meaning} Linhas: ${rows.length}.`,
      [
        "| Coluna | Tipo | Significado |\n| --- | --- | --- |",
        ...columns.map(
          (column) => `| \`${column.name}\` | ${TYPES[column.kind ?? "text"][0]} | ${text(column.meaning)} |`,
        ),
      ].join("\n"),
    ]),
  ];
  return `${blocks.join("\n\n")}\n`;
}
