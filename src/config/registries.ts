// The hosts that commands reach by default. Exact names only: a wildcard over a CDN would allow anyone's server.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { attempt } from "../base/errors.js";
import type { Env } from "../files/places.js";
import { entryFor, targetOf } from "../policy/hosts.js";

/** Maven asks Sonatype's repository before Central for the parts of the usual plugin for publishing, whose POM names it. */
export const REGISTRIES = `registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com pypi.org files.pythonhosted.org
  index.crates.io static.crates.io proxy.golang.org sum.golang.org repo.maven.apache.org repo1.maven.org
  repository.sonatype.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org rubygems.org
  index.rubygems.org`.split(/\s+/);
/** Package managers' settings, relative to the home folder. A project's are not read, since commands can change them. */
const MIRROR_FILES = [
  ...[".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml"],
  ...[".config/pip/pip.conf", ".pip/pip.conf", "Library/Application Support/pip/pip.conf", "/etc/pip.conf"],
  ...[".config/uv/uv.toml", "/etc/uv/uv.toml"],
  ...[".config/go/env", "Library/Application Support/go/env"],
  ...[".cargo/config.toml", ".cargo/config", ".m2/settings.xml"],
];
const MIRROR_VARIABLE =
  /^((npm_config|yarn|corepack_npm)_registry|(pip|uv)_(extra_)?index_url|uv_(default_)?index|goproxy)$/i;
const MIRROR_LINE =
  /^\s*((@[\w.-]+:)?registry|npmRegistryServer|(extra[-_])?index([-_]url)?|url|GOPROXY)\s*[=:"]|<url>/;
/** Variables whose local port stays closed, as it leads out of the sandbox: a proxy, Docker, the model's endpoint. */
const LEADS_FURTHER = /proxy$|^DOCKER_HOST$|^(ANTHROPIC|OPENAI)_BASE_URL$/i;
/** Matches a loopback address, and captures its scheme and its port where it has them. */
const LOCAL_ADDRESS =
  /(?:(\w+)(?:\+\w+)?:\/\/(?:[^\s/]*@)?|^|[\s,=(])(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d+))?(?![\w.-])/g;
const USUAL_PORTS = new Map(
  Object.entries({ postgres: 5432, postgresql: 5432, mysql: 3306, redis: 6379, mongodb: 27_017, amqp: 5672 }),
);

/** The public registries, and the mirrors that the user's own configuration names. */
export function registryHosts(userHome: string, env: Env): string[] {
  const lines = MIRROR_FILES.flatMap(
    (name) => attempt(() => readFileSync(resolve(userHome, name), "utf8"))?.split("\n") ?? [],
  );
  const settings = [
    ...Object.entries(env).flatMap(([name, value = ""]) => (MIRROR_VARIABLE.test(name) ? value : [])),
    ...lines.filter((line) => MIRROR_LINE.test(line)).map((line) => line.replace(/\s#.*/, "")),
  ];
  const addresses = settings.flatMap((text) => text.match(/https?:\/\/[^\s"',|<]+/g) ?? []);
  const mirrors = addresses.flatMap((address) => attempt(() => targetOf(new URL(address))) ?? []);
  return [...REGISTRIES, ...mirrors.map(entryFor)];
}

/** The services of this machine that the user's environment names: `DATABASE_URL`, or `DB_HOST` with `DB_PORT`. */
export function localServices(env: Env): string[] {
  const portsOf = (name: string): string[] =>
    [...(env[name] ?? "").matchAll(LOCAL_ADDRESS)].flatMap(([, scheme = "", port]) => {
      const beside = /.HOST$/.test(name) ? env[name.replace(/HOST$/, "PORT")] : undefined;
      return port ?? beside ?? USUAL_PORTS.get(name === "PGHOST" ? "postgres" : scheme)?.toString() ?? [];
    });
  const names = Object.keys(env);
  const closed = names.filter((name) => LEADS_FURTHER.test(name) && !/^no_proxy$/i.test(name)).flatMap(portsOf);
  const named = names.filter((name) => !LEADS_FURTHER.test(name)).flatMap(portsOf);
  return named.filter((port) => !closed.includes(port)).map((port) => `localhost:${port}`);
}
