// Landlock needs no namespaces, only three system calls. Node cannot make them; perl, which is nearly everywhere, can.
import type { Env } from "../../files/places.js";
import type { Layout, Right } from "../confinement/layout.js";
import type { NetworkMode } from "../confinement/types.js";
import { scriptText } from "../scripts/texts.js";
import { gpuDevices } from "./devices.js";

const ARCHITECTURES = ["x64", "arm64"];
const DEVICES = ["null", "zero", "full", "tty", "ptmx", "pts", "shm"].map((name) => `/dev/${name}`);

/** Landlock's rules do not take on some mounts, such as Docker Desktop's. `$0` is the work dir. */
export const WRITE_TRIAL = ': >"$0/.minicoder-trial-$$" && exec /bin/rm "$0/.minicoder-trial-$$"';
/** The supervisor cannot work under Yama's level 2, or below another supervisor. `$0` is a port on loopback. */
export const CONNECT_TRIAL = ': <"/dev/tcp/127.0.0.1/$0"';

export function landlockArgs({ rules }: Layout, network: NetworkMode, isSupervised: boolean): string[] {
  if (!ARCHITECTURES.includes(process.arch)) throw new Error(`Landlock is not set up for ${process.arch}`);
  const paths = (right: Right): string[] => rules.filter((rule) => rule.right === right).map(({ path }) => path);
  return [
    ...["-e", scriptText("landlock.pl"), process.arch, network, isSupervised ? "1" : "0", "list", "/"],
    ...paths("none").flatMap((path) => ["hide", path]),
    ...["/", ...paths("read")].flatMap((path) => ["read", path]),
    ...[...paths("write"), ...DEVICES, ...gpuDevices(), "/proc/self/fd/1"].flatMap((path) => ["write", path]),
    "--",
  ];
}

/** Java ignores $TMPDIR, and /tmp is read-only under Landlock. */
export function javaTempVariable({ JAVA_TOOL_OPTIONS = "" }: Env, temp: string): Env {
  return { JAVA_TOOL_OPTIONS: `-Djava.io.tmpdir="${temp}" ${JAVA_TOOL_OPTIONS}`.trim() };
}
