import type { Connection } from "pg2delta/kit";
import { reviewerId } from "../acts/reviewers.js";
import { Directory, describe } from "../councils/directory.js";
import { curate } from "../model.js";
import { headerKey } from "../sheet/columns.js";
import type { Remark } from "../sheet/records.js";
import { append, oneLine } from "../text.js";
import type { Answer, Answers } from "./read.js";
import { annotate, variableNames } from "./variables.js";
import { batchTime } from "./write.js";

export interface Recorded {
  reviewer: string;
  /** Every row of an act counts under exactly one heading besides `total`. */
  rows: Record<"total" | "recorded" | "unchanged" | "blank" | "rejected", number>;
  /** How many values of her own variables were stored, by variable. */
  variables: Record<string, number>;
  rejected: Remark[];
  notes: Remark[];
}

interface Target {
  date: string;
  council: number;
  /** The act that holds a later version of its article. */
  replacedBy: number | null;
  /** Oldest first. */
  history: { typology: string; note: string | null; batch: string | null; reviewer: number }[];
}

type Outcome = "recorded" | "unchanged" | "blank";

/** Records the answers by id, in one transaction. It adds classifications and variables, and never an act. */
export function recordAnswers(connection: Connection, read: Answers, reviewer: string): Promise<Recorded> {
  const { answers, blank } = read;
  return curate(connection, async () => {
    const [rejected, notes]: Remark[][] = [[...read.rejected], [...read.notes]];
    const rows = { recorded: 0, unchanged: 0, blank };
    const stored = new Map<string, number>();
    const directory = await Directory.load(connection, { synthetic: true });
    const author = answers.some(isFilled) ? await reviewerId(connection, { reviewer }) : undefined;
    const names = { act: await variableNames(connection, "act"), council: await variableNames(connection, "council") };
    const byId = new Map<string, Answer[]>();
    for (const answer of answers.filter(isFilled)) append(byId, `${answer.of} ${answer.id}`, answer);

    for (const answer of answers) {
      const { sheet, row, of, id, batch } = answer;
      const target = of === "act" ? await targetOf(connection, id) : councilTarget(directory, id);
      const rival = byId.get(`${of} ${id}`)?.find((other) => disagree(answer, other));
      const reason = rival
        ? `row ${rival.row} of ${rival.sheet} answers otherwise for ${of} ${id}; keep one of them`
        : whyNotThisAct(answer, target, directory);
      if (reason || !target) {
        if (isFilled(answer)) rejected.push({ sheet, row, reason: reason ?? `there is no ${of} ${id}` });
        else if (of === "act") rows.blank++;
        continue;
      }
      const origin = { reviewer: author, batch, writtenAt: batchTime(batch) };
      const changed = await annotate(connection, answer, names[of], origin);
      for (const name of changed) stored.set(name, (stored.get(name) ?? 0) + 1);
      if (of === "council") continue;
      const outcome = await recordTypology(connection, answer, target, author, notes);
      rows[changed.length > 0 ? "recorded" : outcome]++;
    }
    rejected.sort((a, b) => a.sheet.localeCompare(b.sheet) || (a.row ?? 0) - (b.row ?? 0));
    const total = rows.recorded + rows.unchanged + rows.blank + rejected.length;
    const variables = Object.fromEntries(stored);
    return { reviewer, rows: { total, ...rows, rejected: rejected.length }, variables, rejected, notes };
  });
}

function isFilled({ typology, variables }: Answer): boolean {
  return typology !== undefined || variables.some(([, value]) => value);
}

function disagree(a: Answer, b: Answer): boolean {
  if (a.typology && b.typology && (a.typology !== b.typology || a.note !== b.note)) return true;
  return a.variables.some(([name, value]) =>
    b.variables.some(([other, its]) => its && its !== value && headerKey(name) === headerKey(other)),
  );
}

async function recordTypology(
  connection: Connection,
  answer: Answer,
  target: Target,
  author: number | undefined,
  notes: Remark[],
): Promise<Outcome> {
  const { sheet, row, id, typology, note, batch } = answer;
  if (!typology) return isFilled(answer) ? "unchanged" : "blank";
  // Her last answer in this worksheet counts as recorded even if she has since classified the act elsewhere.
  const hers = target.history.filter((earlier) => earlier.reviewer === author);
  const repeats = [hers.at(-1), hers.findLast((earlier) => earlier.batch === batch)].some(
    (earlier) => earlier?.typology === typology && oneLine(earlier.note ?? "") === oneLine(note),
  );
  const before = target.history.at(-1)?.typology;
  if (before && before !== typology) {
    const change = repeats ? `was classified ${before} since, which stays` : `was ${before}, and is now ${typology}`;
    notes.push({ sheet, row, reason: `act ${id} ${change}` });
  }
  if (repeats) return "unchanged";
  if (target.replacedBy) {
    notes.push({ sheet, row, reason: `reports count only act ${target.replacedBy}, a later version of act ${id}` });
  }
  await connection.query(
    "insert into classificacao (ato_id, tipologia_sigla, revisor_id, nota, lote) values ($1, $2, $3, nullif($4, ''), $5)",
    [id, typology, author, note, batch],
  );
  return "recorded";
}

function councilTarget({ councils }: Directory, id: number): Target | undefined {
  return councils.some((council) => council.id === id)
    ? { date: "", council: id, replacedBy: null, history: [] }
    : undefined;
}

async function targetOf(connection: Connection, id: number): Promise<Target | undefined> {
  const [target] = await connection.query<Target>(
    `select data_publicacao::text as date, orgao_id as council,
       (select max(id) from ato as posterior where id_dou = ato.id_dou and versao > ato.versao) as "replacedBy",
       (select coalesce(json_agg(json_build_object(
          'typology', tipologia_sigla, 'note', nota, 'batch', lote, 'reviewer', revisor_id) order by id), '[]')
        from classificacao where ato_id = ato.id) as history
     from ato where id = $1`,
    [id],
  );
  return target;
}

/** Catches a column that was sorted alone, a mistyped id, and a worksheet of another database. */
function whyNotThisAct(
  { of, id, dates, council }: Answer,
  target: Target | undefined,
  directory: Directory,
): string | undefined {
  if (!target) return undefined;
  const remedy = `check its id, or clear that cell if the ${of} itself was changed`;
  if (dates.length > 0 && !dates.includes(target.date)) {
    return `its date is ${dates[0]}, but act ${id} is of ${target.date}; ${remedy}`;
  }
  const named = directory.fits(council);
  const owner = directory.councils.find((known) => known.id === target.council);
  if (!owner || named.length === 0 || named.includes(owner) || council === owner.acronym) return undefined;
  return `its council is ${council}, but ${of} ${id} is ${of === "act" ? "by " : ""}${describe(owner)}; ${remedy}`;
}
