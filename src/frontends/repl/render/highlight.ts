// Colours code a line at a time, as it streams. It only ever adds colour, so the text copies as it was written.
import { style } from "../../../terminal/text.js";
import { diffLine } from "./diff.js";

const KEYWORDS = new Set(
  `abstract and as async await break case catch class const continue def default defer del do done elif else end enum
  esac except export extends false fi final finally fn for from func function if impl implements import in interface
  is lambda let match mod mut new nil not null or package pass private protected pub public raise return select self
  static struct super switch then this throw trait true try type typeof undefined use var void where while with yield
  False None True SELECT FROM WHERE JOIN INSERT UPDATE DELETE CREATE TABLE`.split(/\s+/),
);
const HASH_COMMENTS = /^(py|python|(ba|z|fi)?sh|shell|console|rb|ruby|ya?ml|toml|ini|perl|r|make(file)?|dockerfile)$/;
const DASH_COMMENTS = /^(sql|lua|haskell|hs)$/;
const NOT_CODE = /^(|te?xt|plain(text)?|md|markdown|output|log)$/;
const MAX_LINE_CHARACTERS = 2000;

export function highlighter(language: string): (line: string) => string {
  if (language === "diff" || language === "patch") return diffLine;
  if (NOT_CODE.test(language)) return (line) => line;
  const hashes = HASH_COMMENTS.test(language);
  let comment = hashes ? "(?<!\\S)#" : "(?<!:)//";
  if (DASH_COMMENTS.test(language)) comment = "--";
  const opener = hashes ? `"""|'''` : "/\\*|`";
  const token = new RegExp(
    `(${comment}.*)|(${opener})|("(?:\\\\.|[^"\\\\])*"|(?<![&<\\w])'(?:\\\\.|[^'\\\\])*')|(?<![\\w.$/-])\\w+`,
  );
  /** What ends the comment or string that an earlier line left open. */
  let closer = "";

  return (line) => {
    if (line.length > MAX_LINE_CHARACTERS) return line;
    let shown = "";
    let rest = line;
    const take = (length: number, paint: (text: string) => string = String): void => {
      shown += paint(rest.slice(0, length));
      rest = rest.slice(length);
    };
    const takeBlock = (from: number): void => {
      const end = rest.indexOf(closer, from);
      take(end < 0 ? rest.length : end + closer.length, closer === "*/" ? style.dim : style.green);
      if (end >= 0) closer = "";
    };
    if (closer) takeBlock(0);
    for (let match = token.exec(rest); match; match = token.exec(rest)) {
      const [word, isComment, opened, isString] = match;
      take(match.index);
      if (opened) {
        closer = opened === "/*" ? "*/" : opened;
        takeBlock(opened.length);
      } else if (isComment || isString) take(word.length, isComment ? style.dim : style.green);
      else if (KEYWORDS.has(word)) take(word.length, style.magenta);
      else take(word.length, /^\d/.test(word) ? style.yellow : String);
    }
    return shown + rest;
  };
}
