// The profile for macOS's sandbox-exec. It has never been run on a Mac, which is why its probe is the strictest.
import { type Layout, movableParents } from "./layout.js";

const services = (...names: string[]): string =>
  `(allow mach-lookup ${names.map((name) => `(global-name "com.apple.${name}")`).join(" ")})`;

const BASE = `(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read user-preference-read pseudo-tty mach-host*)
(allow ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))
${services("system.opendirectoryd.libinfo", "system.notification_center", "bsd.dirhelper", "logd", "FSEvents")}
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))`;

const NETWORK = `(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
${services("SecurityServer", "trustd.agent", "ocspd", "networkd")}
${services("SystemConfiguration.DNSConfiguration", "SystemConfiguration.configd")}`;

/** Later rules win. Paths go in as parameters, so that none can be read as part of the profile. */
export function seatbeltArgs({ rules }: Layout, network: boolean): string[] {
  const paths: string[] = [];
  const param = (path: string): string => `(param "P${paths.push(path) - 1}")`;
  const lines = rules.map(({ path, right }) => {
    const tree = `(subpath ${param(path)})`;
    if (right === "write") return `(allow file-read* file-write* network-bind network-outbound ${tree})`;
    return `(deny file-write* ${tree}) (${right === "read" ? "allow" : "deny"} file-read-data ${tree})`;
  });
  for (const path of movableParents(rules)) lines.push(`(deny file-write-unlink (literal ${param(path)}))`);
  const profile = [BASE, ...(network ? [NETWORK] : []), ...lines].join("\n");
  return ["-p", profile, ...paths.map((path, index) => `-DP${index}=${path}`), "--"];
}
