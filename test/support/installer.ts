// Runs package managers with an environment built from scratch, plus what they need to reach their registries.
import { execFileSync } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";

const REGISTRY_VARIABLES =
  /^(npm_config_(registry|cafile|offline|cache|userconfig)|pip_(index_url|cert|config_file|default_timeout)|(https?|no)_proxy|node_extra_ca_certs|ssl_cert_(file|dir))$/i;

export const registryVariables = () =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => REGISTRY_VARIABLES.test(name)));

/** Returns stdout. `home` is a throw-away folder. */
export function install(program, args, { cwd, home }) {
  const env = {
    npm_config_userconfig: join(homedir(), ".npmrc"),
    ...registryVariables(),
    PATH: process.env.PATH,
    HOME: home,
  };
  return execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe", timeout: 500_000 });
}
