// Landlock needs no namespaces, only three system calls. Node cannot make them; perl, which is nearly everywhere, can.
import { isInside } from "../../files/paths.js";
import type { Env } from "../../files/places.js";
import { scriptText } from "../scripts/texts.js";
import { gpuDevices } from "./devices.js";
import { isSolid, type Layout, type Rule } from "./layout.js";

const ARCHITECTURES = ["x64", "arm64"];
const DEVICES = ["null", "zero", "full", "tty", "ptmx", "pts", "shm"].map((name) => `/dev/${name}`);

/** Landlock's rules do not take on some mounts, such as Docker Desktop's. `$0` is the work dir. */
export const WRITE_TRIAL = ': >"$0/.minicoder-trial-$$" && exec /bin/rm "$0/.minicoder-trial-$$"';
/** The supervisor cannot work under Yama's level 2, or below another supervisor. `$0` is a port on loopback. */
export const CONNECT_TRIAL = ': <"/dev/tcp/127.0.0.1/$0"';

export interface LandlockNetwork {
  reach: "open" | "list" | "none";
  isSupervised: boolean;
}

export function landlockArgs({ rules }: Layout, { reach, isSupervised }: LandlockNetwork): string[] {
  if (!ARCHITECTURES.includes(process.arch)) throw new Error(`Landlock is not set up for ${process.arch}`);
  const solid = rules.filter(isSolid);
  const holds = landlockHolds(rules);
  const paths = (right: string): string[] => solid.filter((rule) => rule.right === right).map(({ path }) => path);
  const hidden = paths("none").filter(holds);
  return [
    ...["-e", scriptText("landlock.pl"), process.arch, reach, isSupervised ? "1" : "0", "list", "/"],
    ...hidden.flatMap((path) => ["hide", path]),
    ...["/", ...paths("read").filter(holds)].flatMap((path) => ["read", path]),
    ...[...paths("write"), ...DEVICES, ...gpuDevices(), "/proc/self/fd/1"].flatMap((path) => ["write", path]),
    "--",
  ];
}

/** Java ignores $TMPDIR, and /tmp is read-only under Landlock. */
export function javaTempVariable({ JAVA_TOOL_OPTIONS = "" }: Env, temp: string): Env {
  return { JAVA_TOOL_OPTIONS: `-Djava.io.tmpdir="${temp}" ${JAVA_TOOL_OPTIONS}`.trim() };
}

/** Nothing can be taken away inside a folder that Landlock allows. */
export function landlockHolds(rules: Rule[]): (path: string) => boolean {
  const writable = rules.filter(({ right }) => right === "write");
  return (path) => !writable.some((rule) => isInside(rule.path, path));
}
