// The hosts that `--network ask` starts with. Exact names only: a wildcard over a CDN would allow anyone's server.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import type { Env } from "../files/places.js";
import { entryFor, targetOf } from "../policy/hosts.js";

const REGISTRIES = `registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com pypi.org files.pythonhosted.org
  index.crates.io static.crates.io proxy.golang.org sum.golang.org repo.maven.apache.org repo1.maven.org
  plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org rubygems.org index.rubygems.org`.split(/\s+/);
/** In the home folder. A project's own files are never read for this, since commands can change them. */
const MIRROR_FILES = [
  ...[".npmrc", ".yarnrc.yml", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml"],
  ...[".config/go/env", "Library/Application Support/go/env", "Library/Application Support/pip/pip.conf"],
];
const MIRROR_VARIABLE = /^(npm_config_registry|(pip|uv)_(extra_)?index_url|uv_(default_)?index|goproxy)$/i;
const MIRROR_LINE = /^\s*((@[\w.-]+:)?registry|npmRegistryServer|(extra[-_])?index([-_]url)?|url|GOPROXY)\s*[=:]/;

/** The public registries, and the mirrors that the user's own configuration names. */
export function registryHosts(userHome: string, env: Env): string[] {
  const lines = MIRROR_FILES.flatMap(
    (name) => attempt(() => readFileSync(join(userHome, name), "utf8"))?.split("\n") ?? [],
  );
  const settings = [
    ...Object.entries(env).flatMap(([name, value = ""]) => (MIRROR_VARIABLE.test(name) ? value : [])),
    ...lines.filter((line) => MIRROR_LINE.test(line)).map((line) => line.replace(/\s#.*/, "")),
  ];
  const addresses = settings.flatMap((text) => text.match(/https?:\/\/[^\s"',|]+/g) ?? []);
  const mirrors = addresses.flatMap((address) => attempt(() => targetOf(new URL(address))) ?? []);
  return [...REGISTRIES, ...mirrors.map(entryFor)];
}
