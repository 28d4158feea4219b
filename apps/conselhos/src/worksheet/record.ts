import type { Connection } from "pg2delta/kit";
import { reviewerId } from "../acts/reviewers.js";
import { Directory, describe } from "../councils/directory.js";
import { curate } from "../model.js";
import type { Remark } from "../sheet/records.js";
import { append, oneLine } from "../text.js";
import type { Answer, Answers } from "./read.js";

export interface Recorded {
  reviewer: string;
  /** Every row counts under exactly one heading besides `total`. */
  rows: Record<"total" | "recorded" | "unchanged" | "blank" | "rejected", number>;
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

/** Records the answers by ato_id, in one transaction. It adds classifications only, and never an act. */
export function recordAnswers(connection: Connection, read: Answers, reviewer: string): Promise<Recorded> {
  const { answers, blank } = read;
  return curate(connection, async () => {
    const [rejected, notes]: Remark[][] = [[...read.rejected], []];
    const rows = { total: answers.length + blank + rejected.length, recorded: 0, unchanged: 0, blank };
    const directory = await Directory.load(connection, { synthetic: true });
    const author = answers.length > 0 ? await reviewerId(connection, { reviewer }) : 0;
    const byAct = new Map<number, Answer[]>();
    for (const answer of answers) append(byAct, answer.id, answer);

    for (const answer of answers) {
      const { sheet, row, id, typology, note, batch } = answer;
      const target = await targetOf(connection, id);
      const rival = byAct.get(id)?.find((other) => other.typology !== typology || other.note !== note);
      const reason = rival
        ? `row ${rival.row} of ${rival.sheet} answers otherwise for act ${id}; keep one of them`
        : whyNotThisAct(answer, target, directory);
      if (reason || !target) {
        rejected.push({ sheet, row, reason: reason ?? `there is no act ${id}` });
        continue;
      }
      // Her last answer in this worksheet counts as recorded even if she has since classified the act elsewhere.
      const hers = target.history.filter((earlier) => earlier.reviewer === author);
      const repeats = [hers.at(-1), hers.findLast((earlier) => earlier.batch === batch)].some(
        (earlier) => earlier?.typology === typology && oneLine(earlier.note ?? "") === oneLine(note),
      );
      const before = target.history.at(-1)?.typology;
      if (before && before !== typology) {
        const change = repeats
          ? `was classified ${before} since, which stays`
          : `was ${before}, and is now ${typology}`;
        notes.push({ sheet, row, reason: `act ${id} ${change}` });
      }
      rows[repeats ? "unchanged" : "recorded"]++;
      if (repeats) continue;
      if (target.replacedBy) {
        notes.push({ sheet, row, reason: `reports count only act ${target.replacedBy}, a later version of act ${id}` });
      }
      await connection.query(
        "insert into classificacao (ato_id, tipologia_sigla, revisor_id, nota, lote) values ($1, $2, $3, nullif($4, ''), $5)",
        [id, typology, author, note, batch],
      );
    }
    rejected.sort((a, b) => a.sheet.localeCompare(b.sheet) || (a.row ?? 0) - (b.row ?? 0));
    return { reviewer, rows: { ...rows, rejected: rejected.length }, rejected, notes };
  });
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
  { id, dates, council }: Answer,
  target: Target | undefined,
  directory: Directory,
): string | undefined {
  if (!target) return undefined;
  const remedy = "check its ato_id, or clear that cell if the act itself was changed";
  if (dates.length > 0 && !dates.includes(target.date)) {
    return `its date is ${dates[0]}, but act ${id} is of ${target.date}; ${remedy}`;
  }
  const named = directory.fits(council);
  const owner = directory.councils.find((known) => known.id === target.council);
  if (!owner || named.length === 0 || named.includes(owner) || council === owner.acronym) return undefined;
  return `its council is ${council}, but act ${id} is by ${describe(owner)}; ${remedy}`;
}
