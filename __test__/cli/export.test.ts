// Tests the output of `export` by rendering it with an independent Markdown library.
import markdownIt from "markdown-it";
import { expect, test } from "vitest";
import { threadmend } from "../support/cli";
import { session, SESSION_ID } from "../support/files";
import { seededRandom } from "../support/requests";
import { call, reply, result, thinking, transcript, user } from "../support/transcript";

const renderer = markdownIt({ html: true });
renderer.validateLink = () => true;
const exported = (records, ...flags) => threadmend(["export", session(transcript(...records)).file, ...flags]).stdout;

test("a reply keeps its Markdown formatting, and a prompt is shown literally", () => {
  const markdown = [
    "Run `a <b> ![c]`. **All** pass, see [the log](https://example.com/a_b) and <https://example.com>.",
    "1. one\n   ```html\n   <p>![x](y)</p>\n   ```\n2. two",
    "| a | b |\n|---|---|\n| `<i>` | 1 |",
    "    <indented>",
  ].join("\n\n");
  const output = exported([user("use **stars**"), reply(markdown)]);
  expect(output).toContain(markdown);
  expect(renderer.render(output)).toContain("<p>use **stars**</p>");
});

test("the header has the title and the id", () => {
  const output = exported([user("q"), { type: "custom-title", customTitle: "<b>Login</b> #", uuid: undefined }]);
  expect(renderer.render(output)).toMatch(new RegExp(`^<h1>&lt;b&gt;Login&lt;/b&gt; #</h1>.*${SESSION_ID}`, "s"));
});

test.each([
  ["## User\n\nPlan\n===", "<h4>User</h4>\n<h3>Plan</h3>"],
  ["a <script>x</script>", "a &lt;script&gt;x&lt;/script&gt;"],
  ["<details>\n```\n<b>\n```", "&lt;details&gt;</p>\n<pre><code>&lt;b&gt;\n</code>"],
  ["![p](https://example.com/p.png)", '!<a href="https://example.com/p.png">p</a>'],
  ["[a](JavaScript:x)", "[a](JavaScript:x)"],
  ["[note]: <hidden text>", "[note]: &lt;hidden text&gt;"],
  ["*a*\n~~~~js\nopen", '<em>a</em></p>\n<pre><code class="language-js">open\n</code></pre>\n<h2>User</h2>'],
])("%j is displayed safely, and does not affect the next turn", (markdown, html) => {
  expect(renderer.render(exported([user("q"), reply(markdown), user("next")]))).toContain(html);
});

test("replies and thinking cannot inject HTML, images, script links or speaker headings", () => {
  const random = seededRandom(31);
  const pieces = ["<x>", "<!--", "![", "[", "]", "(", ")", "]:", "`", "```", "~~~", "\\", "\n", "\n\n", "\t", "    "];
  pieces.push("- ", "> ", "# ", "===", "|", "\n|-|-|\n", "a", "é", "](javascript:x)", "<https://a.example", ">", "<");
  const noise = () => `a${Array.from({ length: 14 }, () => random.pick(pieces)).join("")}`.slice(random.pick([0, 1]));
  const turns = Array.from({ length: 3000 }, () => [
    user("q"),
    ...reply({ ...thinking(), thinking: noise() }, noise(), noise()),
  ]);
  const html = renderer.render(exported(turns));
  expect(html.match(/<x>|<!--|<img|href="javascript/g)).toBeNull();
  expect(html.match(/<h[12]>/g)).toHaveLength(1 + 2 * turns.length);
});

test("`--no-tools` leaves only prompts and replies", () => {
  const records = [
    user("@Q"),
    reply(thinking(), "@A1", call("a")),
    user([result("a")]),
    user("@M", { isMeta: true }),
    reply("@A2"),
  ];
  expect(exported(records, "--no-tools")).toMatch(/\n\n## User\n\n@Q\n\n## Assistant\n\n@A1\n\n@A2\n$/);
  expect(JSON.parse(exported(records, "--no-tools", "--json")).messages).toHaveLength(3);
});

test("`--format json` prints the messages as JSON", () => {
  const { file } = session(transcript(user("q"), reply("a")));
  const { messages } = JSON.parse(threadmend(["export", file, "--format", "json"]).stdout);
  expect(messages.map(({ role }) => role)).toEqual(["user", "assistant"]);
});
