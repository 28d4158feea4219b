import { isUtf8 } from "node:buffer";
import { Pg2DeltaError } from "pg2delta";
import { decodeText, messageOf, parseEncoding } from "pg2delta/kit";
import { SaxesParser } from "saxes";
import { namingEncoding, withoutControls } from "../text.js";

export interface ArticleXml {
  attributes: Record<string, string | undefined>;
  /** The text of one of `<body>`'s elements, decoded only now; with `bytes`, only about that much of it. */
  text(element: "Identifica" | "Ementa" | "Texto", bytes?: number): string;
  /** The HTML of the posts under its signatures, such as "Presidente do Conselho". */
  posts(): string[];
}

const DECLARATION = /^\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)/;
const CDATA_OPEN = Buffer.from("<![CDATA[");
const CDATA_CLOSE = Buffer.from("]]>");
const POST = Buffer.from('<p class="cargo">');
const CONTROL_REFERENCE = /&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]));/gi;

/**
 * Parses one file of the gazette. Nearly all of its bytes are HTML in CDATA, and nearly all files belong to no
 * council, so the parser sees only the markup around the CDATA. It resolves no entity beyond XML's own five.
 */
export function parseArticle(file: Buffer, encoding?: string): ArticleXml {
  const { markup, sections } = liftCdata(asUtf8(file, encoding));
  const pieces = new Map<string, (string | Buffer)[]>();
  const open: string[] = [];
  const articles: ArticleXml["attributes"][] = [];
  const keep = (piece: string | Buffer): void => void pieces.get(open[open.indexOf("body") + 1])?.push(piece);

  const parser = new SaxesParser({ position: false, xmlns: false as const });
  parser.on("opentag", ({ name, attributes }) => {
    if (name === "article") articles.push(attributes);
    if (open.at(-1) === "body" && !pieces.has(name)) pieces.set(name, []);
    open.push(name);
  });
  parser.on("closetag", () => open.pop());
  parser.on("text", keep);
  parser.on("cdata", (index) => keep(sections[Number(index)] ?? index));
  try {
    parser.write(repair(markup)).close();
  } catch (cause) {
    throw unreadable(`is not well-formed XML (${messageOf(cause).replace(/\.$/, "")})`);
  }
  if (articles.length !== 1) throw unreadable(`holds ${articles.length} <article> elements, not one`);
  const text: ArticleXml["text"] = (element, bytes) => {
    const kept = (pieces.get(element) ?? []).map((piece) =>
      typeof piece === "string" ? piece : piece.subarray(0, bytes),
    );
    return withoutControls(kept.join("")).trim();
  };
  return { attributes: articles[0], text, posts: () => sections.flatMap(postsIn) };
}

/** Annexes may follow a signature, so it is sought in the bytes of the whole text. */
function postsIn(html: Buffer): string[] {
  const posts: string[] = [];
  for (let at = html.indexOf(POST); at >= 0 && posts.length < 8; at = html.indexOf(POST, at + 1)) {
    posts.push(withoutControls(html.toString("utf8", at, at + 300)).split("</p>")[0]);
  }
  return posts;
}

export function unreadable(reason: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", reason);
}

/** XML is UTF-8 unless it declares otherwise. `stated` is for the files that break that rule. */
function asUtf8(file: Buffer, stated?: string): Buffer {
  const declared = DECLARATION.exec(file.toString("latin1", 0, 200))?.[1];
  const encoding = parseEncoding(declared ?? "utf-8");
  if (!encoding) throw unreadable(`declares the unknown encoding ${declared}`);
  if (encoding === "utf-8" && isUtf8(file)) return file;
  try {
    // A declaration may be false, and only a list of encodings overrules it.
    const chosen = declared && !stated?.includes("/") ? encoding : stated;
    const naming = declared && encoding === "utf-8" ? undefined : namingEncoding;
    return Buffer.from(decodeText(file, { encoding: chosen, naming }));
  } catch (error) {
    throw unreadable(`cannot be read: ${messageOf(error)}. ${(error as Pg2DeltaError).remedy}`);
  }
}

/** Leaves each CDATA section's number in its place. */
function liftCdata(file: Buffer): { markup: string; sections: Buffer[] } {
  const sections: Buffer[] = [];
  let markup = "";
  let position = 0;
  for (let start = file.indexOf(CDATA_OPEN); start >= 0; start = file.indexOf(CDATA_OPEN, position)) {
    const inside = start + CDATA_OPEN.length;
    const end = file.indexOf(CDATA_CLOSE, inside);
    if (end < 0) throw unreadable("is cut short inside its text");
    markup += file.toString("utf8", position, inside) + sections.length;
    sections.push(file.subarray(inside, end));
    position = end;
  }
  return { markup: markup + file.toString("utf8", position), sections };
}

/** Repairs the archive's known faults: control characters, and a closing tag that leaked into an attribute. */
function repair(markup: string): string {
  const text = withoutControls(markup).replace(CONTROL_REFERENCE, "").trimStart();
  const body = text.indexOf("<body");
  return body < 0 ? text : text.slice(0, body).replace(/<\/\w+>(?=[^"]*")/g, "") + text.slice(body);
}
