// The profile for macOS's sandbox-exec. It has never been run on a Mac, which is why its probe is the strictest.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { attempt } from "../../base/errors.js";
import { real } from "../../files/disk.js";
import { isInsideAny } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { proxyFor } from "../../net/http.js";
import { targetOf } from "../../policy/hosts.js";
import type { SandboxPaths } from "../../policy/types.js";
import { type Layout, movableParents } from "../confinement/layout.js";
import type { NetworkMode, SandboxOptions } from "../confinement/types.js";

const services = (...names: string[]): string =>
  `(allow mach-lookup ${names.map((name) => `(global-name "com.apple.${name}")`).join(" ")})`;

/** The sysctls that commands may read. Allowing all would show any process's environment, and so minicoder's API key. */
const SYSCTL_PREFIXES = `hw. machdep. vm. sysctl. net.routetable. kern.os kern.max kern.sysv. kern.ipc. kern.tcsm_
  kern.proc.pid. kern.proc.pgrp. kern.argmax kern.boottime kern.hostname kern.hv_ kern.ngroups kern.secure_kernel
  kern.usrstack kern.version security.mac.lockdown_mode_state`.split(/\s+/);

/**
 * Launch Services and Apple Events are left out on purpose: with them a command can have an app started outside.
 * `(deny default)` does not cover process-info. Chromium's processes find each other through a Mach service.
 */
const BASE = `(version 1)
(deny default)
(allow process-exec process-fork file-read* user-preference-read pseudo-tty mach-host*)
(allow sysctl-read ${SYSCTL_PREFIXES.map((prefix) => `(sysctl-name-prefix "${prefix}")`).join(" ")})
(deny process-info*)
(allow mach-register mach-lookup (global-name-regex #"[.]MachPortRendezvousServer[.][0-9]+$"))
(allow ipc-posix-sem ipc-posix-shm iokit-get-properties)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|u?random|tty|ptmx|fd/[0-9]+|dtracehelper)$"))
${services("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper", "FSEvents")}
${services("system.notification_center", "system.logger", "logd", "PowerManagement.control")}
${services("cfprefsd.daemon", "cfprefsd.agent", "fonts", "FontObjectsServer")}
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))`;

/** The user's other terminals stay closed. The system marks those that a command opens itself with this extension. */
const TERMINALS = `(deny file-read-data file-write* (regex #"^/dev/ttys[0-9]+$"))
(allow file-read-data file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))`;

/** The folders in which tmux, ssh-agent and launchd keep their sockets. */
const SOCKET_FOLDERS = '(regex #"/(tmux-[0-9]+|ssh-[^/]+|com[.]apple[.]launchd[.][^/]+)$")';

const NETWORK = `(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
${services("SecurityServer", "trustd.agent", "ocspd", "networkd")}
${services("SystemConfiguration.DNSConfiguration", "SystemConfiguration.configd")}`;

/**
 * Under an allow-list commands have loopback alone, where minicoder's proxy is, and no name service. The user's own
 * proxy may be on loopback too, and would be a way around the list. A profile cannot ask, so the ports of the user's
 * services are closed unless they are allowed. Go programs check certificates through trustd.
 */
export function networkRules(mode: NetworkMode, { policy, env }: SandboxOptions, servicePorts: number[]): string[] {
  if (mode !== "list") return mode === "open" ? [NETWORK] : [];
  const proxies = ["http://host", "https://host"].flatMap(
    (url) => attempt(() => proxyFor(new URL(url), { ...env, NO_PROXY: "", no_proxy: "" })) ?? [],
  );
  const proxyPorts = proxies
    .flatMap((url) => targetOf(url) ?? [])
    .flatMap(({ host, port }) => (host === "localhost" ? port : []));
  const denied = policy.hosts?.denied.flatMap(({ host, port }) => (host === "localhost" && port ? port : [])) ?? [];
  const unlisted = servicePorts.filter((port) => policy.judgeHost({ host: "localhost", port }) !== "allowed");
  const closed = new Set([...proxyPorts, ...unlisted, ...denied]);
  return [
    services("trustd.agent"),
    ...[...closed].map((port) => `(deny network-outbound (remote ip "localhost:${port}"))`),
  ];
}

/** The TCP ports that listen now. Before the first command, all of them are the user's. */
export function findServicePorts(netstat: string | undefined): number[] {
  const table = outputOf(netstat, ["-an", "-p", "tcp"]);
  return Array.from(table.matchAll(/\.(\d+) +\S+ +LISTEN\b/g), ([, port]) => Number(port));
}

function outputOf(program: string | undefined, args: string[]): string {
  return (program && attempt(() => execFileSync(program, args, { encoding: "utf8", stdio: "pipe", env: {} }))) ?? "";
}

/**
 * What the profile must let every command do, and keep from it. `$0` is node, `$1` the private cache, `$2` the home
 * folder if it is hidden, and `$3` the proxy's address if there is one. Without the developer tools /usr/bin/git only
 * offers to install them, which is no fault of the profile.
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
if [ -n "$2" ] && ls "$2" >/dev/null 2>&1; then echo "the home folder is not hidden" >&2; exit 1; fi
if [ -n "$3" ]; then : <"/dev/tcp/127.0.0.1/\${3##*:}"; fi
if xcode-select -p >/dev/null 2>&1; then git --version >/dev/null; fi`;

/** macOS's mktemp, its bash and its compilers use these folders, whatever $TMPDIR says. */
export function findSharedTemp(getconf: string | undefined): string[] {
  const own = ["DARWIN_USER_TEMP_DIR", "DARWIN_USER_CACHE_DIR"].map((name) => outputOf(getconf, [name]).trim());
  return ["/tmp", ...own].filter(Boolean).map(real);
}

/** Opens the shared temp folders, but not a project or a home that happens to lie in one. */
export function withSharedTemp(paths: SandboxPaths, shared: string[], { projectRoot, userHome }: Places): SandboxPaths {
  const closed = [projectRoot, userHome].filter((path) => !isInsideAny(paths.writable, path));
  // xcrun_db tells /usr/bin/git and /usr/bin/cc which program to run, also outside the sandbox.
  const toolLists = shared.map((dir) => join(dir, "xcrun_db"));
  return {
    ...paths,
    writable: [...paths.writable, ...shared],
    protected: [...paths.protected, ...closed, ...toolLists],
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
  // A socket of the user's that was moved or linked into a command's own folder would be open there.
  const own = rules.filter(({ path, right }) => right === "write" && !shared.includes(path));
  const elsewhere = own.map(({ path }) => `(require-not (subpath ${param(path)}))`).join(" ");
  lines.push(
    `(deny file-write-unlink file-link (require-all (require-any (vnode-type SOCKET) ${SOCKET_FOLDERS}) ${elsewhere}))`,
  );
  const profile = [BASE, ...network, ...lines, TERMINALS].join("\n");
  return ["-p", profile, ...paths.map((path, index) => `-DP${index}=${path}`), "--"];
}
