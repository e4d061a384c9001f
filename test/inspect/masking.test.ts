import { expect, test } from "vitest";
import { shareableJson } from "../../src/base/secrets.js";

const shared = (env, data) => JSON.parse(shareableJson(env)(data));

test.each([
  ["DB_PASSWORD", "Tr0ub4dor&3"],
  ["MY_SECRET", "twelve-chars"],
  ["STRIPE_KEYS", "made_up_0123456789"],
  ["PGPASSWORD", "hunter2"],
  ["githubToken", 'a "quoted" \\ $& one'],
  ["SMTP_PASS", "סיסמה/é😀<1>"],
  ["MYSQL_PWD", "12345678"],
  ["PRIVATE_KEY", "first\nsecond"],
])("the value of %s is hidden as it is, in JSON, in JSON inside JSON and in a URL", (name, value) => {
  const forms = (text) => [`a ${text} b`, JSON.stringify({ text }), JSON.stringify(JSON.stringify([text]))];
  const data = { texts: forms(value), url: `x:${encodeURIComponent(value)}@`, input: { [value]: 1 }, time: 123456789 };
  expect(shared({ [name]: value }, data)).toEqual({
    texts: forms("[hidden key]"),
    url: "x:[hidden key]@",
    input: { "[hidden key]": 1 },
    time: 123456789,
  });
});

test("a secret is hidden as other languages escape it in JSON", () => {
  const written = ["é/1\\u0026pass", "\\u00e9/1&pass", "\\u00e9\\/1&pass"];
  expect(shared({ A_SECRET: "é/1&pass" }, written)).toEqual(Array(3).fill("[hidden key]"));
});

test("one key of a list, one line of a private key and the password of a URL are hidden alone", () => {
  const env = {
    STRIPE_KEYS: "made_up_first_1,made_up_second_2",
    API_KEYS: '["made_up_third_3"]',
    SIGNING_KEY: "-----BEGIN KEY-----\nbWFkZSB1cCBsaW5l\n-----END KEY-----",
    DATABASE_URL: "postgres://app:s3cr3t!@db/shop",
  };
  const alone = ["made_up_second_2", "made_up_third_3", "bWFkZSB1cCBsaW5l", "s3cr3t!"];
  expect(shared(env, alone)).toEqual(Array(4).fill("[hidden key]"));
});

test("settings with such names hide nothing, and a password that is a word leaves the data's shape", () => {
  const env = { MAX_OUTPUT_TOKENS: "128000", TOKENIZERS_PARALLELISM: "false", PWD: "/home/me", DB_PASSWORD: "request" };
  const kept = { type: "request", request: 1, text: "128000 is false in /home/me" };
  expect(shared(env, { ...kept, said: "request" })).toEqual({ ...kept, said: "[hidden key]" });
});
