// minicoder's end of Landlock's supervisor (landlock.pl), which asks here before each connection that a command makes.
import type { Socket } from "node:net";
import { constants } from "node:os";
import { isLoopback } from "../../net/addresses.js";
import type { Traffic } from "./traffic.js";

const { EACCES, ECONNREFUSED, ENETUNREACH } = constants.errno;
const DNS_PORT = 53;
const MAX_REQUEST_CHARACTERS = 16_384;

/** The processes that run now, and the port on which the proxy listens for them. */
export interface GatewayState {
  processes(): Traffic[];
  proxyPort: number;
}

/** Answers the one line of a connection with an errno. Its first word is a secret that the command does not know. */
export function serveSupervisor(client: Socket, gateway: GatewayState): void {
  let request = "";
  client.setEncoding("latin1").on("data", async (chunk: string) => {
    request += chunk;
    if (request.length > MAX_REQUEST_CHARACTERS) client.destroy();
    if (!request.endsWith("\n")) return;
    const [secret, ...words] = request.trim().split(" ");
    const traffic = gateway.processes().find((each) => each.secret === secret);
    client.end(String(traffic ? await judgeCall(traffic, words, gateway) : EACCES));
  });
}

/** Gives 0 for a call that may go on. The words are `listen INODE` or `tcp|udp INODE ADDRESS PORT LISTENER...`. */
export async function judgeCall(
  traffic: Traffic,
  [kind, inode = "", address = "", digits, ...listeners]: string[],
  { processes, proxyPort }: GatewayState,
): Promise<number> {
  const port = Number(digits);
  if (kind === "listen" || (kind === "tcp" && port === proxyPort && isLoopback(address))) {
    traffic.sockets.add(inode);
    return 0;
  }
  // A UDP socket cannot send. Programs connect one to learn their own address.
  if (kind === "udp" && port !== DNS_PORT) return 0;
  if (port === DNS_PORT || !isLoopback(address)) {
    traffic.triedBypass = true;
    return ENETUNREACH;
  }
  if (listeners.length === 0) return ECONNREFUSED;
  const isOwn = listeners.every((each) => processes().some(({ sockets }) => sockets.has(each)));
  return isOwn || (await traffic.admits({ host: "localhost", port })) ? 0 : ECONNREFUSED;
}
