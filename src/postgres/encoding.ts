/**
 * Text reaches us as UTF-8, and a key must mean the same bytes when we send it back. In SQL_ASCII it may not be UTF-8
 * at all, and the EUC encodings have characters with two codes, of which only one returns.
 * https://www.postgresql.org/docs/current/multibyte.html
 */
import type { Connection } from "./connection.js";

/** What Node puts in place of bytes that are not UTF-8. */
const REPLACEMENT = "\ufffd";
/** Beside all of Unicode, `\` and `~`, which the Japanese encodings have twice. */
const MAY_BE_AMBIGUOUS = /[^\0-[\]-}]/;

/** Converts every code of an EUC encoding to UTF-8 and back, and lists the characters of those that do not return. */
const FIND_AMBIGUOUS = `
  do $$
  declare
    enc name := current_setting('server_encoding');
    code bytea;
    utf8 bytea;
    ambiguous bytea[] := '{}';
  begin
    for code in
      with byte (b) as (select set_byte('\\x00', 0, n) from generate_series(161, 254) as n),
           plane (p) as (select ''::bytea
                         union all select '\\x8f' where enc like 'EUC_J%'
                         union all select '\\x8e' || b from byte where enc = 'EUC_TW' and b <= '\\xa7')
      select p || high.b || low.b from plane, byte as high, byte as low
      union all select '\\x8e' || b from byte
    loop
      utf8 := null;
      begin
        utf8 := convert(code, enc, 'UTF8');
        -- A code that becomes two characters may also be what two other codes become.
        continue when length(utf8, 'UTF8') = 1 and convert(utf8, 'UTF8', enc) = code;
      exception when data_exception then
      end;
      if utf8 is not null then ambiguous := ambiguous || utf8; end if;
    end loop;
    perform set_config('pg2delta.ambiguous', array_to_string(ambiguous, ' '), false);
  end $$;
  select current_setting('pg2delta.ambiguous') as listed`;

const ambiguousIn = new Map<string, Set<string>>();

/** The first of `values` that might reach the server as other bytes than it came from, if there is one. */
export async function findInexactText(connection: Connection, rows: (string | null)[][]): Promise<string | undefined> {
  const { encoding } = connection;
  if (encoding !== "SQL_ASCII" && !encoding.startsWith("EUC_")) return undefined;
  const values = rows.flat().filter((value): value is string => value !== null && MAY_BE_AMBIGUOUS.test(value));
  if (encoding === "SQL_ASCII" || values.length === 0) return values.find((value) => value.includes(REPLACEMENT));
  const ambiguous = ambiguousIn.get(encoding) ?? (await readAmbiguous(connection));
  ambiguousIn.set(encoding, ambiguous);
  return values.find((value) => Array.from(value).some((character) => ambiguous.has(character)));
}

async function readAmbiguous(connection: Connection): Promise<Set<string>> {
  const { listed } = await connection.one<{ listed: string }>(FIND_AMBIGUOUS);
  const texts = listed.split(" ").map((hex) => Buffer.from(hex.slice(2), "hex").toString());
  return new Set(texts.flatMap((text) => Array.from(text).slice(-1)));
}
