// What a secret is, and how one is masked. No child process, model, log or page gets one.

import { unicodeEscape } from "./text.js";

type Env = Readonly<NodeJS.ProcessEnv>;

/** Anything shorter is a stand-in for a local server, such as "ollama", which ordinary text may hold too. */
const MIN_KEY_CHARACTERS = 12;
const MIN_QUOTED_KEY_CHARACTERS = 8;
const ANTHROPIC_VARIABLES = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

/** The API keys of one agent. Keys that turn up later, such as a helper command's, are added as they do. */
export class Secrets {
  readonly #env: Env;
  readonly #variables = new Set<string>();
  #values: string[] = [];

  constructor(env: Env) {
    this.#env = env;
    for (const name of ANTHROPIC_VARIABLES) this.addVariable(name);
  }

  add(key: string | undefined): void {
    const value = key?.trim() ?? "";
    if (value.length < MIN_KEY_CHARACTERS || this.#values.includes(value)) return;
    // The longest comes first, since one key may hold another.
    this.#values = [...this.#values, value].sort((a, b) => b.length - a.length);
  }

  addVariable(name: string): void {
    this.#variables.add(name);
    this.add(this.#env[name]);
  }

  get values(): string[] {
    return this.#values;
  }

  /** Whether a variable is meant for a key, or holds one. */
  isSecretVariable(name: string): boolean {
    return this.#variables.has(name) || this.#values.some((key) => this.#env[name]?.includes(key));
  }

  /** The environment for child processes. */
  get safeEnv(): Env {
    return Object.fromEntries(Object.entries(this.#env).filter(([name]) => !this.isSecretVariable(name)));
  }

  /** Masks the keys in a text, or in every text of JSON data. What holds no key is returned as it is, not copied. */
  hide<T>(data: T): T {
    const json = JSON.stringify(data) ?? "";
    if (!this.#values.some((key) => json.includes(jsonEscaped(key)))) return data;
    const mask = (text: string): string =>
      this.#values.reduce((rest, key) => rest.replaceAll(key, markerOf(key)), text);
    return JSON.parse(json, (_, value: unknown) => (typeof value === "string" ? mask(value) : value));
  }

  /** The marker in `text` that stands for a key, if there is one. */
  findMarker(text: string): string | undefined {
    return this.#values.map(markerOf).find((marker) => text.includes(marker));
  }
}

/** For an endpoint's error, which may quote the key that it was sent, however short. */
export function hideQuotedKey(text: string, key = ""): string {
  return key.length >= MIN_QUOTED_KEY_CHARACTERS ? text.replaceAll(key, "[key]") : text;
}

function markerOf(key: string): string {
  return `[a key of ${key.length} characters, hidden by minicoder]`;
}

const CREDENTIAL_NAME = /KEY|TOKEN|SECRET|CREDENTIAL|PASS(WORD|WD|PHRASE)|_(PASS|PWD)$/i;
const MIN_CREDENTIAL_CHARACTERS = 6;
const ANTHROPIC_KEY = /sk-ant-[\w-]{20,}/g;
const HIDDEN = "[hidden key]";
/** These fields give a log or a request its shape, which must survive a password such as "request". */
const SHAPE_FIELDS = new Set(["type", "role", "kind", "api", "purpose", "status"]);
const PLAIN_WORD = /^[A-Za-z_]{1,24}$/;

/**
 * A `JSON.stringify` for what people pass on. It hides every credential in the environment, and not only the API keys:
 * commands need the others, so the model may have seen them.
 */
export function shareableJson(env: Env): (data: unknown) => string {
  const credentials = Object.entries(env).flatMap(([name, value = ""]) => credentialsIn(name, value.trim()));
  const spellings = [...new Set(credentials.flatMap(spellingsOf))].sort((a, b) => b.length - a.length);
  return (data) => {
    const json = JSON.stringify(data);
    const present = spellings.filter((spelling) => json.includes(jsonEscaped(spelling)));
    if (present.length === 0) return json.replace(ANTHROPIC_KEY, HIDDEN);
    const mask = (text: string): string =>
      present.reduce((rest, spelling) => rest.replaceAll(spelling, HIDDEN), text.replace(ANTHROPIC_KEY, HIDDEN));
    const maskUnlessWord = (text: string): string => (PLAIN_WORD.test(text) ? text : mask(text));
    return JSON.stringify(data, (field, value: unknown) => {
      if (typeof value === "string") return SHAPE_FIELDS.has(field) ? maskUnlessWord(value) : mask(value);
      if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
      return Object.fromEntries(Object.entries(value).map(([name, inner]) => [maskUnlessWord(name), inner]));
    });
  };
}

function credentialsIn(name: string, value: string): string[] {
  const found: string[] = [];
  const passwordInUrl = /:\/\/[^\s/:]*:([^\s/]+)@/.exec(value)?.[1];
  if (passwordInUrl) found.push(passwordInUrl);
  const isTokenCount = /TOKENS/i.test(name) && /^\d+$/.test(value);
  if (CREDENTIAL_NAME.test(name) && !isTokenCount) {
    // One key of a list, or one line of a private key, may turn up alone.
    const parts = value.split(/[\s,;:"'[\]{}]+/).filter((part) => part.length >= MIN_KEY_CHARACTERS);
    found.push(value, ...parts);
  }
  return found.filter((credential) => credential.length >= MIN_CREDENTIAL_CHARACTERS);
}

/** As it is, in a URL, and in JSON as JavaScript, Go, Python and PHP write it, also inside other JSON. */
function spellingsOf(credential: string): string[] {
  const plain = jsonEscaped(credential);
  const ascii = plain.replace(/[^ -~]/g, unicodeEscape);
  const inJson = [plain, plain.replace(/[<>&]/g, unicodeEscape), ascii, ascii.replaceAll("/", "\\/")];
  return [credential, encodeURIComponent(credential.toWellFormed()), ...inJson, ...inJson.map(jsonEscaped)];
}

function jsonEscaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** Overwrites keys in a stream of bytes, also a key that is split between two chunks. */
export class KeyMask {
  private readonly keys: Buffer[];
  private held = Buffer.alloc(0);

  constructor(keys: string[]) {
    this.keys = keys.map((key) => Buffer.from(key)).sort((a, b) => b.length - a.length);
  }

  /** It changes `chunk`, and holds back an end that could be the start of a key. */
  apply(chunk: Buffer): Buffer {
    const bytes = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    let safe = bytes.length;
    for (const key of this.keys) {
      for (let at = bytes.indexOf(key); at >= 0; at = bytes.indexOf(key, at + key.length)) {
        bytes.fill("*", at, at + key.length);
      }
      for (let at = Math.max(0, bytes.length - key.length + 1); at < safe; at++) {
        if (bytes[at] === key[0] && key.compare(bytes, at, bytes.length, 0, bytes.length - at) === 0) safe = at;
      }
    }
    this.held = Buffer.from(bytes.subarray(safe));
    return bytes.subarray(0, safe);
  }

  flush(): Buffer {
    return this.held;
  }
}
