// Masks secrets in all that reaches the model, the log and the screen. Child processes get none of minicoder's own API
// keys, and the real value of every other credential.

import type { Credential } from "./credentials.js";
import { unicodeEscape } from "./text.js";
import { monotonicMs } from "./time.js";

type Env = Readonly<NodeJS.ProcessEnv>;

/** Anything shorter is a stand-in for a local server, such as "ollama", which ordinary text may hold too. */
const MIN_KEY_CHARACTERS = 12;
const MIN_QUOTED_KEY_CHARACTERS = 8;
const ANTHROPIC_VARIABLES = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const MARKER_END = "hidden by minicoder";
const MARKER = /\[secret [\w. -]+, hidden by minicoder\]/g;
/** Also finds a marker that is escaped for `sed`, and the one in sessions of earlier releases. */
const ANY_MARKER = /(?:\[[\w. -]{1,200}, )?hidden by minicoder\\*\]/g;
/** While a command prints, the search for new credentials may take this long, and this share of the command's time. */
const SEARCH_BUDGET = { ms: 10, share: 0.02 };

/** Where the credentials other than minicoder's API keys come from. */
export interface CredentialSource {
  /** Those that are new since the last call. `mentions` is text that may name more files, such as a command. */
  find(mentions: string): Credential[];
  /** Whether the user lets the model see the credentials of that name. */
  isShown?(name: string): boolean;
  /** Asks for that, unless the user has answered or nobody is there. */
  ask?(name: string, signal: AbortSignal): Promise<void>;
}

/** The secrets of one agent. Those that turn up later are added as they do, and none is ever forgotten. */
export class Secrets {
  readonly #env: Env;
  readonly #variables = new Set<string>();
  readonly #keys = new Set<string>();
  /** By each spelling of each secret. */
  readonly #known = new Map<string, Credential & { marker: string }>();
  readonly #countByName = new Map<string, number>();
  #source?: CredentialSource;
  #markers = new Map<string, string>();

  constructor(env: Env) {
    this.#env = env;
    for (const name of ANTHROPIC_VARIABLES) this.addVariable(name);
  }

  /** For a key of minicoder's own, which no answer of the user's shows. */
  add(key: string | undefined, name = "key"): void {
    const value = key?.trim() ?? "";
    if (value.length < MIN_KEY_CHARACTERS) return;
    this.#keys.add(value);
    this.#learn([{ name, value }]);
  }

  addVariable(name: string): void {
    this.#variables.add(name);
    this.add(this.#env[name], name);
  }

  watch(source: CredentialSource): void {
    this.#source = source;
  }

  /** Takes in the credentials that have appeared or changed. Call it before text from outside is masked. */
  refresh(mentions = ""): void {
    this.#learn(this.#source?.find(mentions) ?? []);
  }

  #learn(credentials: Credential[]): void {
    for (const { name, value } of credentials) {
      for (const text of spellingsOf(value).filter((each) => !this.#known.has(each))) {
        // Each text has a marker of its own, so that `restore` can tell them apart.
        const label = name.replace(/[^\w.-]/g, "_").slice(0, 100);
        const number = (this.#countByName.get(label) ?? 0) + 1;
        this.#countByName.set(label, number);
        const marker = `[secret ${label}${number > 1 ? ` ${number}` : ""}, ${MARKER_END}]`;
        this.#known.set(text, { name, value, marker });
      }
    }
    const masked = [...this.#known].filter(
      ([, { name, value }]) => this.#keys.has(value) || !this.#source?.isShown?.(name),
    );
    this.#markers = new Map(masked.sort(([a], [b]) => b.length - a.length).map(([text, { marker }]) => [text, marker]));
  }

  /** Each text to mask, with its marker. The longest comes first, since one secret may hold another. */
  get markers(): ReadonlyMap<string, string> {
    return this.#markers;
  }

  /** Whether a variable is meant for a key of minicoder's own, or holds one. */
  isSecretVariable(name: string): boolean {
    return this.#variables.has(name) || [...this.#keys].some((key) => this.#env[name]?.includes(key));
  }

  /** The environment for child processes. */
  get safeEnv(): Env {
    return Object.fromEntries(Object.entries(this.#env).filter(([name]) => !this.isSecretVariable(name)));
  }

  /** Masks a text, or every text of JSON data. What holds no secret is returned as it is, not copied. */
  hide<T>(data: T): T {
    const json = JSON.stringify(data) ?? "";
    const present = [...this.#markers.keys()].filter((text) => json.includes(jsonEscaped(text)));
    if (present.length === 0) return data;
    // The pattern matches markers too, so that nothing inside one is masked again.
    const literals = present.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const pattern = new RegExp([MARKER.source, ...literals].join("|"), "g");
    const mask = (text: string): string => text.replace(pattern, (found) => this.#markers.get(found) ?? found);
    return JSON.parse(json, (_, value: unknown) => {
      if (typeof value === "string") return mask(value);
      if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
      return Object.fromEntries(Object.entries(value).map(([field, inner]) => [mask(field), inner]));
    });
  }

  /**
   * `text` with the real value in place of each marker whose secret the file `original` holds. A secret thus stays in its
   * file, and gets into no other. `strays` are the markers that stand for nothing there.
   */
  restore(text: string, original: string): { text: string; strays: string[] } {
    if (!text.includes(MARKER_END)) return { text, strays: [] };
    const held = [...this.#known].filter(([secret]) => original.includes(secret));
    const values = new Map(held.map(([secret, { marker }]) => [marker, secret]));
    const restored = text.replace(MARKER, (marker) => values.get(marker) ?? marker);
    const markers = new Set(restored.match(ANY_MARKER));
    return { text: restored, strays: [...markers].filter((marker) => !original.includes(marker)) };
  }

  /** Why a call with this input must not run, if it holds a marker. The user may choose to show that secret instead. */
  async refusalOf(input: unknown, signal: AbortSignal): Promise<string | undefined> {
    const marker = JSON.stringify(input).match(ANY_MARKER)?.[0];
    if (!marker) return undefined;
    const [text = "", secret] = [...this.#known].find(([, each]) => each.marker === marker) ?? [];
    if (secret && !this.#keys.has(secret.value)) await this.#source?.ask?.(secret.name, signal);
    this.refresh();
    const next =
      secret && !this.#markers.has(text)
        ? "The user now lets you see it: read it again."
        : "Edit and Write keep it in the file that already holds it. Commands get the real value: use its variable, " +
          "or copy it from its file, as in `grep ^NAME= .env >> other`.";
    return `Not run: ${marker} only stands for a secret, and must not be written. ${next}`;
  }
}

/** For an endpoint's error, which may quote the key that it was sent, however short. */
export function hideQuotedKey(text: string, key = ""): string {
  return key.length >= MIN_QUOTED_KEY_CHARACTERS ? text.replaceAll(key, "[key]") : text;
}

/** As it is, in a URL, and in JSON as JavaScript, Go, Python and PHP write it, also inside other JSON. */
function spellingsOf(secret: string): string[] {
  const plain = jsonEscaped(secret);
  const ascii = plain.replace(/[^ -~]/g, unicodeEscape);
  const inJson = [plain, plain.replace(/[<>&]/g, unicodeEscape), ascii, ascii.replaceAll("/", "\\/")];
  return [...new Set([secret, encodeURIComponent(secret.toWellFormed()), ...inJson, ...inJson.map(jsonEscaped)])];
}

function jsonEscaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** Masks a stream of bytes, also a secret that is split between two chunks, or that the command has only just saved. */
export class StreamMask {
  readonly #secrets: Secrets;
  readonly #startedAt = monotonicMs();
  #searchMs = 0;
  #held = Buffer.alloc(0);

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  /** It holds back an end that could be the start of a secret. */
  apply(chunk: Buffer): Buffer {
    const now = monotonicMs();
    if (this.#searchMs < SEARCH_BUDGET.ms + SEARCH_BUDGET.share * (now - this.#startedAt)) {
      this.#secrets.refresh();
      this.#searchMs += monotonicMs() - now;
    }
    return this.#mask(this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk, false);
  }

  flush(): Buffer {
    return this.#mask(this.#held, true);
  }

  #mask(bytes: Buffer, isEnd: boolean): Buffer {
    const matches: { at: number; end: number; marker: string }[] = [];
    let safe = bytes.length;
    for (const [text, marker] of this.#secrets.markers) {
      const secret = Buffer.from(text);
      for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + secret.length)) {
        matches.push({ at, end: at + secret.length, marker });
      }
      for (let at = Math.max(0, bytes.length - secret.length + 1); at < safe && !isEnd; at++) {
        if (bytes[at] === secret[0] && secret.compare(bytes, at, bytes.length, 0, bytes.length - at) === 0) safe = at;
      }
    }
    const parts: Buffer[] = [];
    let done = 0;
    for (const { at, end, marker } of matches.sort((a, b) => a.at - b.at)) {
      if (at < done || at >= safe) continue;
      parts.push(bytes.subarray(done, at), Buffer.from(marker));
      done = end;
    }
    const rest = bytes.subarray(done, Math.max(done, safe));
    this.#held = Buffer.from(bytes.subarray(done + rest.length));
    return done === 0 ? rest : Buffer.concat([...parts, rest]);
  }
}
