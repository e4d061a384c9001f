// The profile for macOS's sandbox-exec. It has never been run on a Mac, which is why its probe is the strictest.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { real } from "../files/disk.js";
import { isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";
import { proxyFor } from "../net/http.js";
import { targetOf } from "../policy/hosts.js";
import type { Walls } from "../policy/types.js";
import type { ShellOptions } from "../shell/types.js";
import { type Layout, movableParents } from "./layout.js";

const services = (...names: string[]): string =>
  `(allow mach-lookup ${names.map((name) => `(global-name "com.apple.${name}")`).join(" ")})`;

/** Launch Services and Apple Events are left out on purpose: with them a command can have an app started outside. */
const BASE = `(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read user-preference-read pseudo-tty mach-host*)
(allow ipc-posix-sem ipc-posix-shm iokit-get-properties)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|u?random|tty|ptmx|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))
${services("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper", "FSEvents")}
${services("system.notification_center", "system.logger", "logd", "PowerManagement.control")}
${services("cfprefsd.daemon", "cfprefsd.agent", "fonts", "FontObjectsServer")}
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))`;

const NETWORK = `(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
${services("SecurityServer", "trustd.agent", "ocspd", "networkd")}
${services("SystemConfiguration.DNSConfiguration", "SystemConfiguration.configd")}`;

/**
 * Under an allow-list commands have loopback alone, where minicoder's proxy is, and no name service. The user's own
 * proxy may be on loopback too, and would be a way around the list. Go programs check certificates through trustd.
 */
export function networkRules({ network, allowList, policy, env }: ShellOptions): string[] {
  if (!allowList) return network ? [NETWORK] : [];
  const proxies = ["http://host", "https://host"].flatMap(
    (url) => attempt(() => proxyFor(new URL(url), { ...env, NO_PROXY: "", no_proxy: "" })) ?? [],
  );
  const proxyPorts = proxies
    .flatMap((url) => targetOf(url) ?? [])
    .flatMap(({ host, port }) => (host === "localhost" ? port : []));
  const closed = new Set([...proxyPorts, ...policy.hostPorts("denied")]);
  return [
    services("trustd.agent"),
    ...[...closed].map((port) => `(deny network-outbound (remote ip "localhost:${port}"))`),
  ];
}

/**
 * What the profile must let every command do. `$0` is node and `$1` the private cache. Without the developer tools
 * /usr/bin/git only offers to install them, which is no fault of the profile.
 */
export const SEATBELT_PROBE = `set -e
head -c 200000 /dev/zero | tr '\\0' '\\n'
file=$(mktemp)
cat >"$file" <<END
text
END
mv "$file" "$1/probe-$$"
cat "$1/probe-$$" >/dev/null
rm "$1/probe-$$"
"$0" -e 'os.cpus()'
if xcode-select -p >/dev/null 2>&1; then git --version >/dev/null; fi`;

/** macOS's mktemp, its bash and its compilers use these folders, whatever $TMPDIR says. */
export function findSharedTemp(getconf: string | undefined): string[] {
  const ask = (name: string): string | undefined =>
    getconf && attempt(() => execFileSync(getconf, [name], { encoding: "utf8", stdio: "pipe", env: {} }).trim());
  return ["/tmp", ask("DARWIN_USER_TEMP_DIR"), ask("DARWIN_USER_CACHE_DIR")].flatMap((dir) => (dir ? real(dir) : []));
}

/** Opens the shared temp folders, but not a project or a home that happens to lie in one. */
export function withSharedTemp(walls: Walls, shared: string[], { projectRoot, userHome }: Places): Walls {
  const isUnder = (roots: string[], path: string): boolean => roots.some((root) => isInside(root, path));
  const closed = [projectRoot, userHome].filter((path) => !isUnder(walls.writable, path));
  // xcrun_db tells /usr/bin/git and /usr/bin/cc which program to run, also outside the sandbox.
  const toolLists = shared.map((dir) => join(dir, "xcrun_db"));
  return {
    ...walls,
    writable: [...walls.writable, ...shared],
    protected: [...walls.protected, ...closed, ...toolLists],
  };
}

/**
 * Later rules win, but a rule on one operation beats any on a wildcard, so reading is always named in full. Paths go in
 * as parameters, so that none can be read as part of the profile.
 */
export function seatbeltArgs({ rules }: Layout, network: string[], shared: string[] = []): string[] {
  const paths: string[] = [];
  const param = (path: string): string => `(param "P${paths.push(path) - 1}")`;
  const lines = rules.map(({ path, right }) => {
    const tree = `(subpath ${param(path)})`;
    // The sockets of ssh-agent, tmux and editors lie in the shared folders.
    const sockets = shared.includes(path) ? "" : " network-bind network-inbound network-outbound";
    if (right === "write") return `(allow file-read-data file-write*${sockets} ${tree})`;
    return `(deny file-write* ${tree}) (${right === "read" ? "allow" : "deny"} file-read-data ${tree})`;
  });
  const pins = [...movableParents(rules), ...rules.filter(({ right }) => right === "write").map(({ path }) => path)];
  for (const path of pins) lines.push(`(deny file-write-unlink (literal ${param(path)}))`);
  const profile = [BASE, ...network, ...lines].join("\n");
  return ["-p", profile, ...paths.map((path, index) => `-DP${index}=${path}`), "--"];
}
