// Cost against table size, on logarithmic axes.
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [720, 380, 64, 230, 44, 48];

const SERIES = [
  ["pg2delta, 1 changed row", "#0b6bcb", "", (it) => it.oneRow.ours],
  ["Python + delta-rs, 1 changed row", "#c2410c", "", (it) => it.oneRow.peer],
  ["pg2delta, full reload", "#0b6bcb", "6 4", (it) => it.fullReload],
  ["psql binary COPY alone", "#6b7280", "2 3", (it) => it.copy],
];

export function chart(results) {
  const sizes = results.map(({ rows }) => rows);
  const times = SERIES.flatMap(([, , , of]) => results.flatMap((result) => of(result)?.seconds ?? []));
  const [low, high] = [Math.floor(Math.log10(Math.min(...times))), Math.ceil(Math.log10(Math.max(...times)))];
  const [first, last] = [Math.log10(sizes[0]), Math.log10(sizes.at(-1))];
  const x = (rows) => (LEFT + ((WIDTH - LEFT - RIGHT) * (Math.log10(rows) - first)) / (last - first || 1)).toFixed(1);
  const y = (seconds) =>
    (HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * (Math.log10(seconds) - low)) / (high - low)).toFixed(1);
  const text = (left, top, words, more = "") => `<text x="${left}" y="${top}" ${more}>${words}</text>`;

  const parts = [
    text(LEFT, 24, "Whole-process time against table size, narrow rows", 'font-size="15" font-weight="600"'),
  ];
  for (let power = low; power <= high; power++) {
    const at = y(10 ** power);
    parts.push(`<path d="M${LEFT} ${at}H${WIDTH - RIGHT}" stroke="#e5e7eb"/>`);
    parts.push(
      text(LEFT - 8, at, power < 0 ? `${10 ** (power + 3)} ms` : `${10 ** power} s`, 'text-anchor="end" dy="4"'),
    );
  }
  for (const rows of sizes)
    parts.push(text(x(rows), HEIGHT - BOTTOM + 20, rows.toLocaleString("en"), 'text-anchor="middle"'));
  parts.push(text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 8, "rows in the table", 'text-anchor="middle"'));
  for (const [place, [name, colour, dashes, of]] of SERIES.entries()) {
    const points = results.filter(of).map((result) => [x(result.rows), y(of(result).seconds)]);
    if (points.length === 0) continue;
    const stroke = `fill="none" stroke="${colour}" stroke-width="2" stroke-dasharray="${dashes || "none"}"`;
    const legend = TOP + 12 + 22 * place;
    parts.push(
      `<polyline points="${points.join(" ")}" ${stroke}/>`,
      `<path d="M${WIDTH - RIGHT + 12} ${legend}h20" ${stroke}/>`,
    );
    parts.push(...points.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3" fill="${colour}"/>`));
    parts.push(text(WIDTH - RIGHT + 38, legend + 4, name, 'font-size="11"'));
  }
  const style = 'font-family="sans-serif" font-size="12" fill="#1f2937"';
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" width="${WIDTH}" role="img" ${style}>
<rect width="100%" height="100%" fill="#fff"/>\n${parts.join("\n")}\n</svg>\n`;
}
