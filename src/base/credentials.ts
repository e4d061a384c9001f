// Recognises credentials by the name that they are kept under. It does not look for unknown ones in other text.

import { unescape as unescapeUrl } from "node:querystring";

export interface Credential {
  /** Of the variable or the field that holds it. */
  name: string;
  value: string;
}

/** These read a name as words in upper case, with a space between them. */
const CREDENTIAL_NAME =
  /(KEY|TOKEN|SECRET|CREDENTIAL|PASS(WORD|WD|PHRASE))S?\b|\bPASS\b| PWD$|\b(AUTH|AUTHORIZATION|PAT|EXTRAHEADER)$|WEBHOOK/;
const OTHER_NAME =
  /\b(PATH|FILE|DIR|NAME|HEADER|HELPER|PREFIX|TYPE|STORE|ENV)$|\b(CACHE|CONFIG|SORT|PARTITION) KEY|^SIGNINGKEY$/;

const MIN_CHARACTERS = 8;
/** Masking these would garble ordinary text, and protect nothing. */
const ORDINARY_VALUES = [
  /^([A-Z]?[a-z_-]+|[A-Z_-]+|[\d.]+)$(?<!.{12})/, // a short word or a number: postgres, changeme, 86400000
  /^(~|\.\.?|\/\.?[a-z]{2,}|\/Users)\//, // a path
  /hidden by minicoder/, // masked already
  /^\$(\{.*\}|\(.*\)|[A-Z_]+)$/, // a reference to another variable
  /^your[-_ ]|^change[-_ ]?(me|this)|^<.*>$|^[x*0.]+$/i, // a placeholder
];
const URL_LOGIN = /:\/\/(?:[^\s/:@]*:([^\s/"']+)|([\w-]{20,}))@/g;
/** `name=`, `name:` or `<name>`, as in .env, ini, YAML, JSON and XML files, a URL's query or a connection string. */
const FIELD = /(?<![\w.-])([\w.-]+)["']?[ \t]*([=:>])[ \t]*/g;
const QUOTED = /^"((?:\\.|[^"\\])*)"|^'([^']*)'/s;
const MAX_VALUE_CHARACTERS = 8192;

/** In one variable or field: its value if the name says so, and what the value holds, such as a URL's password. */
export function credentialsOf(name: string, value: string): Credential[] {
  const own = isCredentialName(name) ? secretParts(name, value.trim()) : [];
  return [...own, ...credentialsInText(value).map((inner) => inner.value)].map((each) => ({ name, value: each }));
}

/** In the fields of JSON data, at any depth. */
export function credentialsInData(data: unknown): Credential[] {
  return credentialsInText(JSON.stringify(data ?? null, null, 1));
}

/** In the text of a settings file, comments included. */
export function credentialsInText(text: string): Credential[] {
  const inFields: Credential[] = [];
  let end = 0;
  for (const { 0: opening, 1: name = "", 2: separator, index } of text.matchAll(FIELD)) {
    if (index < end || !isCredentialName(name)) continue;
    const start = index + opening.length;
    const value = readValue(text.slice(start, start + MAX_VALUE_CHARACTERS), separator);
    const parts = secretParts(name, value);
    inFields.push(...parts.map((part) => ({ name, value: part })));
    // A field inside a secret is masked with it.
    if (parts.length > 0) end = start + value.length;
  }
  const inUrls = [...text.matchAll(URL_LOGIN)].flatMap(({ 1: password, 2: token = "", index }) => {
    const name = /([\w.-]+) *= *\S*$/.exec(text.slice(Math.max(0, index - 100), index))?.[1] ?? "password";
    const value = password ?? token;
    return isOrdinary(value) ? [] : [value, unescapeUrl(value)].map((each) => ({ name, value: each }));
  });
  return [...inFields, ...inUrls];
}

function isCredentialName(name: string): boolean {
  const words = name.replace(/(?<=[a-z])(?=[A-Z])|[\W_]+/g, " ").toUpperCase();
  return CREDENTIAL_NAME.test(words) && !OTHER_NAME.test(words);
}

function readValue(rest: string, separator?: string): string {
  const [, double, single] = QUOTED.exec(rest) ?? [];
  // What follows a colon may be prose, so only its first word counts.
  const end = separator === "=" ? /\s[#;]|[\r\n]/ : /(?<!^Bearer|^Basic)\s|<\//i;
  return (double ?? single ?? rest.split(end, 1).join("")).trim();
}

/** One key of a list, or one line of a private key, may turn up alone. */
function secretParts(name: string, value: string): string[] {
  // Of an address or of JSON, only what `credentialsInText` finds inside is secret.
  if (/^\{\s*"/.test(value) || (/^\w+:\/\//.test(value) && !/webhook/i.test(name))) return [];
  if (isOrdinary(value)) return [];
  const parts = value.includes("://") ? [] : value.split(/\\n|[\s,;:&"'[\]]+/);
  const random = parts.filter((part) => /\d|[a-z][A-Z]/.test(part) && !isOrdinary(part));
  return value.includes("\n") ? random : [value, ...random];
}

function isOrdinary(value: string): boolean {
  return value.length < MIN_CHARACTERS || ORDINARY_VALUES.some((pattern) => pattern.test(value));
}
