// What a secret is, and how one is masked. No child process, model, log or page gets one.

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
    if (!this.#values.some((key) => json.includes(JSON.stringify(key).slice(1, -1)))) return data;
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
