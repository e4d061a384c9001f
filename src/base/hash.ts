import { createHash } from "node:crypto";

export function sha256(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

/** A quick 64-bit hash that tells whether content has changed. Sessions store its values, so it must stay as it is. */
export function fingerprint(bytes: Buffer): string {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const whole = bytes.length & ~3;
  let a = 0x9e3779b9 | 0;
  let b = bytes.length;
  for (let at = 0; at < whole; at += 4) {
    const word = view.getInt32(at, true);
    a = Math.imul(a ^ word, 0xcc9e2d51);
    a ^= a >>> 15;
    b = Math.imul(b + word, 0x85ebca6b);
    b ^= b >>> 13;
  }
  return [a >>> 0, b >>> 0].map((half) => half.toString(36)).join("-") + bytes.toString("hex", whole);
}
