// What the scripts share: the built command, throw-away folders to run it in, and tables.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { InvalidArgumentError } from "commander";

export const ROOT = resolve(import.meta.dirname, "..");

/** The path of the command, which is built first if it is missing. */
export function builtCommand(): string {
  const command = join(ROOT, "dist/minicoder.cjs");
  if (!existsSync(command)) execFileSync("npm", ["run", "--silent", "build"], { cwd: ROOT, stdio: "inherit" });
  return command;
}

/** An environment made from scratch, so that a child sees none of the user's keys, settings or sessions. */
export function childEnv(home: string, baseUrl: string): Record<string, string> {
  return {
    PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
    HOME: home,
    LANG: "C.UTF-8",
    ANTHROPIC_API_KEY: "sk-ant-made-up-key",
    ANTHROPIC_BASE_URL: baseUrl,
  };
}

/** A new temp folder, which goes when the script ends unless it is to be kept. */
export function tempFolder(name: string, keep = false): string {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), `minicoder-${name}-`)));
  if (!keep) process.on("exit", () => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

export interface Place {
  cwd: string;
  home: string;
}

/** A project with these files and an empty home, under `parent`. */
export function newPlace(parent: string, files: Record<string, string> = {}, name = "run"): Place {
  const root = mkdtempSync(join(parent, `${name}-`));
  const place = { cwd: join(root, "project"), home: join(root, "home") };
  for (const dir of Object.values(place)) mkdirSync(dir);
  writeTree(place.cwd, files);
  return place;
}

export function writeTree(dir: string, files: Record<string, string>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 up.");
  return Number(text);
}

/** Prints the head of a Markdown table with these columns and widths, and returns what prints a row. */
export function startTable(columns: Record<string, number>): (cells: string[]) => void {
  const widths = Object.values(columns);
  const print = (cells: string[]): void =>
    console.log(`| ${cells.map((cell, at) => cell.replaceAll("|", "\\|").padEnd(widths[at] ?? 0)).join(" | ")} |`);
  print(Object.keys(columns));
  print(widths.map((width) => "-".repeat(width)));
  return print;
}
