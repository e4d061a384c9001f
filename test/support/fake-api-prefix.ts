// What the fake API knows about a request's prefix: its size, how much of it is cached, and the thinking bound to it.
import { createHash } from "node:crypto";
import { blocksOf, isThinking, Rejection } from "./fake-api-rules.js";

const LOOK_BACK = 20;
const IMAGE_TOKENS = 1000;
const START = { tokens: 0, hash: "", bound: "" };

const digest = (...parts) => createHash("sha1").update(parts.join("\0")).digest("hex").slice(0, 20);

/** Equal as JSON text, apart from a cache marker. */
function same(a, b) {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b || Array.isArray(a) !== Array.isArray(b)) return false;
  const [left, right] = [a, b].map((value) => Object.keys(value).filter((key) => key !== "cache_control"));
  return left.length === right.length && left.every((key, index) => key === right[index] && same(a[key], b[key]));
}

function tokensOf(block, json) {
  const images = [block, ...(Array.isArray(block.content) ? block.content : [])].filter((part) => part.source?.data);
  const imageCharacters = images.reduce((sum, image) => sum + image.source.data.length, 0);
  return Math.ceil((json.length - imageCharacters) / 4) + images.length * IMAGE_TOKENS;
}

export function createCache() {
  const entries = new Set();
  const seen = new Set();
  let previous = [];
  let secret = 0;

  /** Each block with the size and hashes of all that leads up to it. What the last request had is not hashed again. */
  function positionsOf(body) {
    const positions = [];
    let unchanged = true;
    function add(role, block, message, index) {
      const old = previous[positions.length];
      unchanged &&= old?.role === role && same(old.block, block);
      if (unchanged) return positions.push({ ...old, block, message, index });
      const before = positions.at(-1) ?? START;
      const json = JSON.stringify({ ...block, cache_control: undefined });
      positions.push({
        ...{ role, block, message, index },
        tokens: before.tokens + tokensOf(block, json),
        hash: digest(before.hash, role, json),
        // Thinking may be dropped, so a signature covers everything else.
        bound: isThinking(block) ? before.bound : digest(before.bound, role, json),
      });
    }
    for (const tool of body.tools ?? []) add("tools", tool);
    for (const block of blocksOf(body.system ?? [])) add("system", block);
    body.messages.forEach(({ role, content }, message) => {
      for (const [index, block] of blocksOf(content).entries()) add(role, block, message, index);
    });
    previous = positions;
    return positions;
  }

  const sealOf = (block) => block.signature ?? block.data ?? "";
  const proof = (text, bound, earlier) => digest(secret, text, bound, earlier);

  function read(body) {
    const positions = positionsOf(body);
    const last = positions.at(-1) ?? START;
    const thoughts = positions.filter(({ block }) => isThinking(block));
    const settings = digest(JSON.stringify([body.thinking, body.output_config?.effort, body.tool_choice]));
    const keyOf = ({ hash, message }) => `${body.model} ${hash} ${message === undefined ? "" : settings}`;

    return {
      tokens: last.tokens,

      checkThinking() {
        let before = "";
        for (const { block, bound, message, index } of thoughts) {
          const [own, signedPrefix, earlier] = sealOf(block).split(".");
          const field = block.type === "thinking" ? "signature" : "data";
          const invalid = `messages.${message}.content.${index}: Invalid \`${field}\` in \`${block.type}\` block`;
          if (own !== proof(block.thinking ?? "", signedPrefix, earlier)) throw new Rejection(invalid);
          // The first may have lost those before it; a gap or a restored block shows in the later ones.
          if (signedPrefix !== bound || (before && earlier !== before)) {
            throw new Rejection(`${invalid}. The block is bound to a different conversation.`);
          }
          before = own;
        }
      },

      sign(blocks) {
        let { bound } = last;
        let earlier = thoughts.length > 0 ? sealOf(thoughts.at(-1).block).split(".")[0] : "";
        for (const block of blocks) {
          if (!isThinking(block)) bound = digest(bound, "assistant", JSON.stringify(block));
          else if (!sealOf(block)) {
            const own = proof(block.thinking ?? "", bound, earlier);
            block[block.type === "thinking" ? "signature" : "data"] = `${own}.${bound}.${earlier}`;
            earlier = own;
          }
        }
      },

      /** Entries are written only at markers, and a marker finds only one at most 20 blocks behind it. */
      charge(minimumTokens) {
        let [cacheRead, written] = [0, 0];
        const marked = positions.flatMap(({ block, tokens }, at) =>
          (block.cache_control || (body.cache_control && at === positions.length - 1)) && tokens >= minimumTokens
            ? [at]
            : [],
        );
        for (const at of marked) {
          const hit = positions.slice(Math.max(0, at - LOOK_BACK + 1), at + 1).findLast((p) => entries.has(keyOf(p)));
          cacheRead = Math.max(cacheRead, hit?.tokens ?? 0);
          written = positions[at].tokens;
        }
        for (const at of marked) entries.add(keyOf(positions[at]));
        const cacheable = positions.findLast(({ hash }) => seen.has(hash))?.tokens ?? 0;
        seen.add(last.hash);
        return { input: last.tokens - written, cacheRead, cacheWrite: written - cacheRead, cacheable };
      },
    };
  }

  return { read, forgetSignatures: () => void secret++ };
}
