// Just enough of NotaQL's syntax to colour a script, and to find its inputs while it is unfinished.

import { StreamLanguage } from "@codemirror/language";

export const ENGINES = ["mongodb", "redis", "hbase", "postgres", "csv", "json"];
export const COMBINERS = ["join", "union", "virtual"];

/** By the names of CodeMirror's tags. The first that matches wins. */
const TOKENS: [string, RegExp][] = [
  ["comment", /^#.*/],
  ["string", /^(?:'(?:[^'\\\n]|\\.)*'?|"(?:[^"\\\n]|\\.)*"?)/],
  ["keyword", /^(?:in|out)-(?:engine|filter)\b/i],
  ["propertyName", /^\.(?:[\p{L}\p{M}\p{N}_]+|`(?:[^`\n]|``)*`?)/u],
  ["number", /^\d+(?:\.\d+)?(?:e[+-]?\d+)?/i],
  ["keyword", /^(?:in|out|true|false|null)\b/i],
  ["macroName", /^[\p{L}_][\p{L}\p{N}_]*(?=\s*\()/u],
  ["variableName", /^[\p{L}_][\p{L}\p{N}_]*/u],
  ["operator", /^(?:<-|[←+\-*/%=!<>&|@$?])/],
];

export const notaql = StreamLanguage.define({
  token(stream) {
    const token = TOKENS.find(([, pattern]) => stream.match(pattern));
    if (!token) stream.next();
    return token?.[0] ?? null;
  },
  languageData: { commentTokens: { line: "#" }, closeBrackets: { brackets: ["(", "[", "'", '"'] } },
});

function* tokens(script: string): Generator<{ kind?: string; text: string; at: number }> {
  for (let at = 0; at < script.length; ) {
    const rest = script.slice(at);
    const [kind, pattern] = TOKENS.find(([, pattern]) => pattern.test(rest)) ?? [];
    const text = pattern?.exec(rest)?.[0] ?? rest.charAt(0);
    yield { kind, text, at };
    at += text.length;
  }
}

export interface Input {
  /** The call that names a table. */
  engine: string;
  /** How the script reaches its records, such as `IN.left`. */
  root: string;
}

/** The tables in each `IN-ENGINE`. */
export function inputsOf(script: string): Input[] {
  const inputs: Input[] = [];
  const open: { name: string; at: number; argument: string }[] = [];
  let [isInput, called] = [false, { name: "", at: 0 }];
  for (const { kind, text, at } of tokens(script)) {
    const inner = open.at(-1);
    if (kind === "keyword" && open.length === 0) isInput = text.toLowerCase() === "in-engine";
    if (kind === "macroName") called = { name: text.toLowerCase(), at };
    if (kind === "variableName" && inner) inner.argument = text;
    if (text === "(") open.push({ ...called, argument: "" });
    if (text === ")" && open.pop() && inner && isInput && ENGINES.includes(inner.name)) {
      const sides = open.filter(({ name }) => name === "join").map(({ argument }) => argument);
      inputs.push({ engine: script.slice(inner.at, at + 1), root: ["IN", ...sides].join(".") });
    }
  }
  return inputs;
}
