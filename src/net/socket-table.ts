// Linux's table of TCP sockets, for the network namespace of any process.
import { readFile } from "node:fs/promises";

const ROW = /^ *\d+: (\w+):(\w{4}) \w+:(\w{4}) (\w\w)(?: +\S+){5} +(\d+)/gm;
const LISTEN = "0A";
/** 127.0.0.1, ::1 and the unspecified addresses, also when mapped, as a little-endian kernel prints them. */
const REACHED_AS_LOCALHOST = /^(0*|0{24}01000000|(0{16}FFFF0000)?0100007F)$/;

export interface SocketRow {
  port: number;
  remotePort: number;
  inode: string;
  /** The socket listens, and a client of localhost would reach it. */
  servesLocalhost: boolean;
}

/** Empty if the process is gone. The kernel takes some milliseconds, however few sockets there are. */
export async function readSocketTable(pid: number | "self"): Promise<SocketRow[]> {
  const read = (name: string): Promise<string> => readFile(`/proc/${pid}/net/${name}`, "utf8").catch(() => "");
  const text = (await Promise.all([read("tcp"), read("tcp6")])).join("");
  return Array.from(text.matchAll(ROW), ([, address = "", port = "", remotePort = "", state, inode = ""]) => ({
    port: Number.parseInt(port, 16),
    remotePort: Number.parseInt(remotePort, 16),
    inode,
    servesLocalhost: state === LISTEN && REACHED_AS_LOCALHOST.test(address),
  }));
}

export async function listeningPorts(pid: number | "self"): Promise<Set<number>> {
  return new Set((await readSocketTable(pid)).flatMap(({ port, servesLocalhost }) => (servesLocalhost ? port : [])));
}
