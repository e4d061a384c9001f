// Draws tmux's capture of a terminal, colours included. Each character is taken to be one cell wide.
const CELL = { width: 8.4, height: 19 };
const [MARGIN, BAR] = [18, 34];
const [BACKGROUND, FOREGROUND] = ["#14171c", "#dde1e6"];
const COLOURS = [BACKGROUND, "#ff7b72", "#7ee787", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd", FOREGROUND];
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds the colour codes
const CODES = /\x1b\[([\d;]*)m/;

interface Pen {
  colour?: string;
  bold?: boolean;
  dim?: boolean;
}

function changed(pen: Pen, code: number): Pen {
  if (code === 0) return {};
  if (code === 1 || code === 2) return { ...pen, [code === 1 ? "bold" : "dim"]: true };
  return code >= 30 && code <= 39 ? { ...pen, colour: COLOURS[code - 30] } : pen;
}

function escaped(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Each run of words has its own place and length, so the columns hold in any monospace font. */
function words(text: string, column: number, row: number, { colour, bold, dim }: Pen): string[] {
  const look = [colour && `fill="${colour}"`, bold && 'font-weight="bold"', dim && 'opacity=".62"'].filter(Boolean);
  return Array.from(text.matchAll(/\S+( \S+)*/g), ({ 0: run, index }) => {
    const [x, length] = [MARGIN + (column + index) * CELL.width, run.length * CELL.width];
    const place = `x="${x.toFixed(1)}" y="${BAR + MARGIN + 10 + row * CELL.height}" textLength="${length.toFixed(1)}"`;
    return `<text ${[place, ...look].join(" ")}>${escaped(run)}</text>`;
  });
}

export function drawTerminal(capture: string, columns: number, caption: string): string {
  const rows = capture.split("\n");
  const texts: string[] = [];
  let pen: Pen = {};
  for (const [row, line] of rows.entries()) {
    let column = 0;
    for (const [at, part] of line.split(CODES).entries()) {
      if (at % 2 === 1) pen = part.split(";").map(Number).reduce(changed, pen);
      else {
        texts.push(...words(part, column, row, pen));
        column += part.length;
      }
    }
  }
  const [width, height] = [Math.ceil(columns * CELL.width) + 2 * MARGIN, BAR + rows.length * CELL.height + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">
<title>${escaped(caption)}</title>
<rect width="${width}" height="${height}" rx="8" fill="${BACKGROUND}"/>
<path d="M0 ${BAR}H${width}" stroke="#30363d"/>
<text x="${width / 2}" y="22" text-anchor="middle" font-family="system-ui, sans-serif" font-size="13" fill="#aab2bd">${escaped(caption)}</text>
<g font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14" fill="${FOREGROUND}">
${texts.join("\n")}
</g>
</svg>
`;
}
