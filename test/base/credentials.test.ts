import { expect, test } from "vitest";
import { credentialsInData, credentialsInText, credentialsOf } from "../../src/base/credentials.js";
import { Secrets } from "../../src/base/secrets.js";

/** `data` as the model would get it, with each marker shortened to "#". */
function masked(credentials, data) {
  const secrets = new Secrets({});
  secrets.watch({ find: () => credentials });
  secrets.refresh();
  return JSON.parse(JSON.stringify(secrets.hide(data)).replace(/\[secret [^\]]+, hidden by minicoder\]/g, "#"));
}

test.each([
  ["DB_PASSWORD", "Tr0ub4dor&3"],
  ["MY_SECRET", "twelve-chars"],
  ["STRIPE_KEYS", "made_up_0123456789"],
  ["PGPASSWORD", "hunter22"],
  ["githubToken", 'a "quoted" \\ $& one'],
  ["SMTP_PASS", "סיסמה/é😀<1>"],
  ["MYSQL_PWD", "123456789012"],
  ["SECRET_KEY_BASE", "correct horse battery staple"],
  ["AWS_SECRET_ACCESS_KEY", "/madeUp0/K7+madeUp"],
  ["SLACK_WEBHOOK_URL", "https://hooks.example.com/T0/madeUp1"],
])("the value of %s is masked as it is, in JSON, in JSON inside JSON and in a URL", (name, value) => {
  const forms = (text) => [`a ${text} b`, JSON.stringify({ text }), JSON.stringify(JSON.stringify([text]))];
  const data = { texts: forms(value), url: `x:${encodeURIComponent(value)}@`, input: { [value]: 1 }, n: 123456789012 };
  expect(masked(credentialsOf(name, value), data)).toEqual({
    ...data,
    texts: forms("#"),
    url: "x:#@",
    input: { "#": 1 },
  });
});

test("a secret is masked as other languages escape it in JSON", () => {
  const written = ["é/1\\u0026pass", "\\u00e9/1&pass", "\\u00e9\\/1&pass"];
  expect(masked(credentialsOf("A_SECRET", "é/1&pass"), written)).toEqual(["#", "#", "#"]);
});

test.each([
  ["STRIPE_KEYS", "made_up_first_1,made_up_second_2", "made_up_second_2"],
  ["API_KEYS", '["made_up_third_3"]', "made_up_third_3"],
  ["SIGNING_KEY", "-----BEGIN KEY-----\nbWFkZSB1cCBsaW5l\n-----END KEY-----", "bWFkZSB1cCBsaW5l"],
  ["DATABASE_URL", "postgres://app:s3cr3t%21x@db/shop", "s3cr3t!x"],
  ["SEARCH_URL", "https://example.com/?api_key=madeUp123456&page=2", "madeUp123456"],
  ["CONNECTION", "Server=db;Password=madeUp123;Database=shop", "madeUp123"],
  ["GOOGLE_CREDENTIALS", '{"type": "service_account", "private_key": "A\\nbWFkZSB1cA\\nB"}', "bWFkZSB1cA"],
])("a part of %s is masked alone", (name, value, part) => {
  expect(masked(credentialsOf(name, value), part)).toBe("#");
});

test.each([
  "API_KEY=@",
  'export API_KEY="@" # the live one\r',
  "\uFEFFAPI_KEY = '@'",
  "# OLD_API_KEY=@",
  "REDIS_URL=redis://:@@cache:6379/0",
  "//registry.example.com/:_authToken=@",
  "_auth=@",
  '  npmAuthToken: "@"',
  "<server><password>@</password></server>",
  "\textraheader = AUTHORIZATION: basic @",
  "\turl = https://@@example.com/shop.git",
])("the secret in the line %j is masked", (form) => {
  const line = form.replace("@", "madeUp0123456789madeUp");
  const shown = masked(credentialsInText(`A=1\n${line}\nB=2\n`), line);
  expect(shown).toContain("#");
  expect(shown).not.toMatch(/madeUp|0123/);
});

test("a key is found at any depth of JSON data", () => {
  const data = { top_p: 1, provider: { api_key: "made-up-body-key" }, prompt_cache_key: "shop-cache-v2" };
  expect(credentialsInData(data)).toEqual([{ name: "api_key", value: "made-up-body-key" }]);
});

test.each([
  "POSTGRES_PASSWORD=postgres",
  "DB_PASSWORD=Password",
  "JWT_SECRET=dev",
  "DATABASE_URL=postgres://shop_user:shop_user@localhost:5432/shop_development",
  `DATABASE_URL=postgres://app:\${DB_PASSWORD}@db/shop`,
  `NPM_TOKEN=\${CI_JOB_TOKEN}`,
  "API_KEY=your-api-key-here",
  "API_KEY=<paste it here>",
  "API_KEY=xxxxxxxxxxxxxxxx",
  "SECRET_KEY=change-me-in-production",
  "MAX_OUTPUT_TOKENS=128000",
  "TOKEN_TTL=86400000",
  "TOKENIZERS_PARALLELISM=sometimes-2",
  "KEYCLOAK_REALM=shop-staging-2",
  "TOKEN_URL=https://login.example.com/oauth2/token",
  "SECRET_NAME=shop-prod-database",
  "GOOGLE_APPLICATION_CREDENTIALS=/home/me/shop-1234.json",
  "SSH_KEY=~/.ssh/id_ed25519",
  "SSH_AUTH_SOCK=ssh-agent.1234",
  "GIT_CONFIG_KEY_0=credential.helper",
  "GIT_AUTHOR_EMAIL=someone1@example.com",
  "PWD=C:/projects/shop2",
  "signingkey = 0123456789ABCDEF",
  "# Get your API key: https://dashboard.example.com/keys",
  "# token: see the page on deployment",
])("%s holds no secret", (line) => {
  expect(credentialsInText(line)).toEqual([]);
});
