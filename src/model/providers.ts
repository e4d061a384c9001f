// The presets behind --provider: an address, a format and the variable that holds the key.
import { UserError } from "../base/errors.js";
import type { Api, Route } from "./types.js";

export interface Provider {
  /** The format that it gets unless another is asked for. */
  api: Api;
  /** Its address for OpenAI's two formats, version included. */
  openAiUrl?: string;
  /** Its address for Messages, without /v1. */
  messagesUrl?: string;
  /** Absent for a server on the user's own machine. */
  keyVariable?: string;
  /** The variables by which the provider's own SDK moves its address and adds headers. */
  urlVariable?: string;
  headersVariable?: string;
  servesClaude?: boolean;
  /** For a provider whose list of models names no window: that of its current models, in tokens of input. */
  usualWindow?: number;
  /** For a local server: how to give it a larger window. */
  windowAdvice?: string;
}

export const ANTHROPIC_URL = "https://api.anthropic.com";

function hosted(keyVariable: string, openAiUrl: string, messagesUrl?: string): Provider {
  return { api: "chat", keyVariable, openAiUrl, messagesUrl };
}

function local(root: string, windowAdvice: string): Provider {
  return { api: "chat", openAiUrl: `${root}/v1`, messagesUrl: root, windowAdvice };
}

export const PROVIDERS: Readonly<Record<string, Provider>> = {
  anthropic: {
    api: "messages",
    messagesUrl: ANTHROPIC_URL,
    keyVariable: "ANTHROPIC_API_KEY",
    urlVariable: "ANTHROPIC_BASE_URL",
    headersVariable: "ANTHROPIC_CUSTOM_HEADERS",
    servesClaude: true,
  },
  openai: {
    ...hosted("OPENAI_API_KEY", "https://api.openai.com/v1"),
    api: "responses",
    urlVariable: "OPENAI_BASE_URL",
    headersVariable: "OPENAI_CUSTOM_HEADERS",
    usualWindow: 272_000,
  },
  gemini: {
    ...hosted("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
    usualWindow: 1_000_000,
  },
  xai: { ...hosted("XAI_API_KEY", "https://api.x.ai/v1"), api: "responses" },
  openrouter: {
    ...hosted("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "https://openrouter.ai/api"),
    servesClaude: true,
  },
  deepseek: {
    ...hosted("DEEPSEEK_API_KEY", "https://api.deepseek.com", "https://api.deepseek.com/anthropic"),
    usualWindow: 1_000_000,
  },
  moonshot: hosted("MOONSHOT_API_KEY", "https://api.moonshot.ai/v1", "https://api.moonshot.ai/anthropic"),
  zai: hosted("ZAI_API_KEY", "https://api.z.ai/api/coding/paas/v4", "https://api.z.ai/api/anthropic"),
  mistral: hosted("MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
  groq: hosted("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
  cerebras: hosted("CEREBRAS_API_KEY", "https://api.cerebras.ai/v1"),
  together: hosted("TOGETHER_API_KEY", "https://api.together.ai/v1"),
  fireworks: hosted("FIREWORKS_API_KEY", "https://api.fireworks.ai/inference/v1", "https://api.fireworks.ai/inference"),
  ollama: local("http://localhost:11434", "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more"),
  lmstudio: local("http://localhost:1234", "Load the model in LM Studio with a context length of 32768 or more"),
  "llama-server": local("http://127.0.0.1:8080", "Start llama-server with -c 32768 or more"),
};

/** The preset's name for what people type: "OpenAI", "Z.ai", "LM Studio". */
export function providerName(typed: string): string {
  const letters = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, "");
  const names = Object.keys(PROVIDERS);
  const name = names.find((each) => letters(each) === letters(typed));
  if (name) return name;
  throw new UserError(
    `There is no provider "${typed}". Choose among ${names.join(", ")}, or give a base URL and a format.`,
  );
}

/** With no provider named, the format says whose variables apply. */
export function presetFor(provider: string | undefined, api: Api = "messages"): Provider {
  return PROVIDERS[provider || (api === "messages" ? "anthropic" : "openai")] as Provider;
}

/** Whether Anthropic's variables and Claude's names apply. */
export function isAnthropicRoute({ provider, api }: Route): boolean {
  return presetFor(provider && providerName(provider), api) === PROVIDERS.anthropic;
}

/** False where a Claude's name can only stand for another model. An address that can be moved may be a gateway's. */
export function mayServeClaude(provider: string | undefined): boolean {
  const preset = presetFor(provider);
  return Boolean(preset.servesClaude || preset.urlVariable);
}

export function presetUrl(preset: Provider, api: Api): string | undefined {
  return api === "messages" ? preset.messagesUrl : preset.openAiUrl;
}

/** The hosted provider that an address belongs to, however the user came to name it. */
export function providerAt(baseUrl: string): string | undefined {
  const { origin } = new URL(baseUrl);
  const owns = ({ keyVariable, openAiUrl, messagesUrl }: Provider): boolean =>
    keyVariable !== undefined && `${openAiUrl ?? messagesUrl}/`.startsWith(`${origin}/`);
  return Object.entries(PROVIDERS).find(([, preset]) => owns(preset))?.[0];
}

export function isLocalProvider(provider: string | undefined): boolean {
  return provider !== undefined && !presetFor(provider).keyVariable;
}
