// The build gives the bundles these in place of globals that Node loads when they are first named. On Node 20, `Headers`
// or `FormData` brings in all of fetch, which takes as long as starting Node. The library entry uses the real ones.

/** As much of `Headers` as the SDK uses to put a request together. */
export class Headers extends Map<string, string> {
  constructor(entries: Iterable<[string, string]> | Record<string, string> = {}) {
    super();
    for (const [name, value] of Symbol.iterator in entries ? entries : Object.entries(entries))
      this.append(name, value);
  }

  append(name: string, value: string): void {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  override get(name: string): string | undefined {
    return super.get(name.toLowerCase());
  }

  override has(name: string): boolean {
    return super.has(name.toLowerCase());
  }

  override set(name: string, value: string): this {
    return super.set(name.toLowerCase(), value);
  }

  override delete(name: string): boolean {
    return super.delete(name.toLowerCase());
  }
}

/** The SDK only asks whether a body is one of these. */
export class FormData {}

export const performance = { now: (): number => process.uptime() * 1000 };
