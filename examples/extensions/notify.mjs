// PushNotification: lets the model reach you when you have walked away.
//
//   NOTIFY_URL=https://ntfy.sh/your-topic minicoder --extension notify.mjs --allowedTools PushNotification
//
// The message is POSTed as plain text, which is what ntfy expects. Without NOTIFY_URL it shows in the terminal only.

const url = process.env.NOTIFY_URL;

/** @returns {import("minicoder").Extension} */
export default ({ z }) => ({ name: "notify", tools: [pushNotification(z)] });

const pushNotification = (z) => ({
  name: "PushNotification",
  description: "Notify the user, who may be away, that long work has ended or needs them. Use it sparingly.",
  input: z.object({ message: z.string().min(1).max(200) }),
  label: ({ message }) => message,
  access: () => (url ? [{ kind: "host", host: new URL(url).host }] : []),
  async run({ message }, context) {
    context.notify(message);
    if (!url) return "Shown in the terminal only, as NOTIFY_URL is not set.";
    const signal = AbortSignal.any([context.signal, AbortSignal.timeout(10_000)]);
    const response = await fetch(url, { method: "POST", body: message, redirect: "error", signal });
    await response.body?.cancel();
    return response.ok ? "Sent." : { text: `Not sent: the service answered ${response.status}.`, isError: true };
  },
});
