// From the blocks of an editor's prompt to what the model is sent.
import { fileURLToPath } from "node:url";
import type * as acp from "@agentclientprotocol/sdk";
import type { Agent } from "../../agent/agent.js";
import { attempt, UserError } from "../../base/errors.js";
import { displayPath, realPath } from "../../files/paths.js";
import type { InputBlock } from "../../model/types.js";
import { attachments, type Mention } from "../shared/mentions.js";

interface EditorPrompt {
  /** The text, in which each file is named where the user put it, and the images. */
  typed: InputBlock[];
  /** The content of those files. A slash command gets only their names. */
  attach(): Promise<InputBlock[]>;
}

/** Throws a `UserError` for a block that no model could be sent. */
export function readPrompt(blocks: acp.ContentBlock[], agent: Agent, signal: AbortSignal): EditorPrompt {
  const { places, policy } = agent.workspace;
  const images: InputBlock[] = [];
  const linked: Mention[] = [];
  const embedded: { name: string; path?: string; text: string }[] = [];
  let text = "";

  function locate(uri: string): { name: string; path?: string } {
    const path = attempt(() => realPath(fileURLToPath(uri)));
    // Editors put the lines of a selection after a "#".
    const lines = /#.*/.exec(uri)?.[0] ?? "";
    return { name: path ? displayPath(places.cwd, path) + lines : uri, path };
  }
  function addImage(media_type: string, data: string): void {
    images.push({ type: "image", source: { type: "base64", media_type, data } });
  }
  function addFile(resource: acp.ResourceLink | acp.EmbeddedResourceResource): void {
    const { name, path } = locate(resource.uri);
    if (/\S$/.test(text)) text += " ";
    text += path ? `@${name}` : name;
    const blob = "blob" in resource ? resource.blob : undefined;
    if ("text" in resource) embedded.push({ name, path, text: resource.text });
    else if (blob !== undefined && resource.mimeType?.startsWith("image/")) addImage(resource.mimeType, blob);
    else if (path) linked.push({ path: displayPath(places.cwd, path), exists: true });
    else if (blob !== undefined) {
      throw new UserError(`${name} is neither text nor an image. Save it, and attach that file.`);
    }
  }

  for (const block of blocks) {
    if (block.type === "text") text += block.text;
    else if (block.type === "image") addImage(block.mimeType, block.data);
    else if (block.type === "resource") addFile(block.resource);
    else if (block.type === "resource_link") addFile(block);
    else throw new UserError("minicoder takes no audio. Send text, images or files.");
  }

  async function attach(): Promise<InputBlock[]> {
    const contents: InputBlock[] = [];
    // The editor's text may be newer than the file, but a deny rule on the file holds for it too.
    for (const { name, path, text } of embedded) {
      const verdict = path && (await policy.judge("Read", [{ kind: "read", path }]));
      if (verdict && verdict.decision === "deny") throw new UserError(`Cannot attach ${name}: ${verdict.reason}`);
      contents.push({ type: "text", text: `<attached path=${JSON.stringify(name)}>\n${text}\n</attached>` });
    }
    return [...contents, ...(await attachments(linked, agent, signal, "throw"))];
  }

  return { typed: [{ type: "text", text }, ...images], attach };
}
