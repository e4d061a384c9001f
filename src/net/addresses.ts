// Keeps a name on an allow-list from leading to this machine, or to the services that a cloud puts beside it.
import type { LookupAddress } from "node:dns";
import { BlockList, isIP, type LookupFunction } from "node:net";
import { networkInterfaces } from "node:os";
import { attempt } from "../base/errors.js";

/**
 * Unspecified, loopback, link-local and multicast, then the clouds' metadata addresses that are not link-local. Private
 * ranges are left open, because company mirrors live there.
 */
const LOCAL_RANGES = `0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/96 fe80::/10 ff00::/8
  100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128`.split(/\s+/);
const LOOPBACK: LookupAddress[] = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];

/** A name that was allowed has an address that is not. */
export class LocalAddressError extends Error {}

export type Resolver = (name: string) => Promise<LookupAddress[]>;

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

function ownAddresses(): string[] {
  return Object.values(attempt(networkInterfaces) ?? {}).flatMap((list = []) => list.map(({ address }) => address));
}

/** False for what is not an address. An IPv4 address counts also inside an IPv6 one, mapped or behind NAT64. */
export function isLocalAddress(address: string, own?: string[]): boolean {
  if (!isIP(address)) return false;
  const local = new BlockList();
  for (const range of LOCAL_RANGES) {
    const [start = "", bits] = range.split("/");
    local.addSubnet(start, Number(bits), familyOf(start));
    if (isIP(start) === 4) local.addSubnet(`64:ff9b::${start}`, 96 + Number(bits), "ipv6");
  }
  for (const each of own ?? ownAddresses()) local.addAddress(each, familyOf(each));
  return local.check(address.replace(/%.*/, ""), familyOf(address));
}

/** Whether a connection to the address stays on this machine's loopback, as one to 0.0.0.0 does. */
export function isLoopback(address: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("0.0.0.0");
  loopback.addSubnet("::", 127, "ipv6");
  return loopback.check(address, familyOf(address));
}

const askSystem: Resolver = async (name) => (await import("node:dns/promises")).lookup(name, { all: true });

/** A DNS lookup that refuses local addresses. The socket dials the checked addresses, so DNS rebinding cannot work. */
export function checkedLookup(resolve: Resolver = askSystem): LookupFunction {
  async function addressesOf(name: string): Promise<LookupAddress[]> {
    if (name === "localhost") return LOOPBACK;
    const found = await resolve(name);
    const open = found.filter(({ address }) => !isLocalAddress(address));
    if (open.length > 0) return open;
    throw new LocalAddressError(`it leads to ${found[0]?.address}, an address of this machine or its cloud`);
  }
  return (name, { all }, done) => {
    addressesOf(name).then(
      (found) => done(null, all ? found : (found[0]?.address ?? ""), found[0]?.family),
      (error) => done(error, []),
    );
  };
}
