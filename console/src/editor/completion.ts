// What the editor offers: the sampled attributes, and the language's words.

import {
  type Completion,
  type CompletionContext,
  type CompletionResult,
  snippetCompletion,
} from "@codemirror/autocomplete";
import { COMBINERS, ENGINES } from "./tokens";

export interface Vocabulary {
  /** Each as a script reads it, with its types. */
  attributes: { label: string; detail: string }[];
  functions: string[];
}

const CLAUSES = ["IN-ENGINE", "OUT-ENGINE", "IN-FILTER", "OUT-FILTER"];

const ARGUMENTS: Record<string, string> = {
  mongodb: "db <- '#{}', collection <- '#{}'",
  redis: "database <- #{0}",
  hbase: "table <- '#{}'",
  postgres: "table <- '#{}'",
  csv: "path <- '#{}'",
  json: "path <- '#{}'",
  join: 'left <- #{}, right <- #{}, joinPredicate <- "#{}"',
  union: "left <- #{}, right <- #{}",
  virtual: "id <- '#{}'",
};

const WORDS: Completion[] = [
  ...CLAUSES.map((label) => ({ label, apply: `${label}: ` })),
  ...[...ENGINES, ...COMBINERS].map((label) =>
    snippetCompletion(`${label}(${ARGUMENTS[label]})`, { label, detail: "engine" }),
  ),
];

export function complete(
  context: CompletionContext,
  { attributes, functions }: Vocabulary,
): CompletionResult | null {
  const path = context.matchBefore(/\bIN\.(?:[\p{L}\p{M}\p{N}_.]|\[\*\]|`[^`]*`?)*/iu);
  if (path) return { from: path.from, options: attributes };
  const word = context.matchBefore(/[\p{L}\p{M}\p{N}_.:'"#-]*/u);
  if (
    !word ||
    !(/^\p{L}[\p{L}\p{M}\p{N}_-]*$/u.test(word.text) || (context.explicit && !word.text))
  )
    return null;
  const calls = functions.map((label) =>
    snippetCompletion(`${label}(#{})`, { label, detail: "function" }),
  );
  return { from: word.from, options: [...attributes, ...WORDS, ...calls] };
}
