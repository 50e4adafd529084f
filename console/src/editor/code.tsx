// The script's editor. Tab is left to the browser, so the keyboard is never trapped in it.

import { autocompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintGutter, lintKeymap, setDiagnostics } from "@codemirror/lint";
import type { Text } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Remark } from "../types";
import { complete, type Vocabulary } from "./completion";
import { notaql } from "./tokens";

const COLOURED = [
  "comment",
  "string",
  "keyword",
  "propertyName",
  "number",
  "macroName",
  "operator",
] as const;

const EXAMPLE = `IN-ENGINE:  mongodb(db <- 'shop', collection <- 'orders'),
OUT-ENGINE: redis(database <- 0),
OUT._k    <- 'customer:' + IN.customer,
OUT.spent <- SUM(IN.total)`;

export interface Findings {
  /** The text that they are about. */
  script: string;
  errors: Remark[];
  warnings: Remark[];
}

interface Props {
  initial: string;
  findings?: Findings;
  vocabulary: Vocabulary;
  onChange: (script: string) => void;
}

export function Code(props: Props): JSX.Element {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;
  useLayoutEffect(() => {
    const extensions = [
      notaql,
      syntaxHighlighting(
        HighlightStyle.define(
          COLOURED.map((name) => ({ tag: tags[name], class: `token-${name}` })),
        ),
      ),
      lineNumbers(),
      lintGutter(),
      history(),
      bracketMatching(),
      closeBrackets(),
      placeholder(EXAMPLE),
      autocompletion({
        icons: false,
        override: [(context) => complete(context, latest.current.vocabulary)],
      }),
      keymap.of([...closeBracketsKeymap, ...defaultKeymap, ...historyKeymap, ...lintKeymap]),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Script" }),
      EditorView.updateListener.of(
        ({ docChanged, state }) => docChanged && latest.current.onChange(state.doc.toString()),
      ),
    ];
    view.current = new EditorView({
      doc: props.initial,
      extensions,
      parent: parent.current ?? undefined,
    });
    return () => view.current?.destroy();
  }, []);
  useEffect(() => {
    const [editor, findings] = [view.current, props.findings];
    if (!editor || findings?.script !== editor.state.doc.toString()) return;
    const { doc } = editor.state;
    const errors = findings.errors.map((remark) => diagnostic(remark, "error", doc));
    const warnings = findings.warnings.map((remark) => diagnostic(remark, "warning", doc));
    editor.dispatch(setDiagnostics(editor.state, [...errors, ...warnings]));
  }, [props.findings]);
  return <div ref={parent} class="editor" />;
}

export function told({ message, hint }: Remark): string {
  return hint ? `${message}; ${hint}` : message;
}

function diagnostic(remark: Remark, severity: "error" | "warning", doc: Text): Diagnostic {
  // The gateway counts characters, and the editor their UTF-16 units.
  const offset = (number: number, column: number): number => {
    const line = doc.line(Math.min(number, doc.lines));
    return line.from + [...line.text].slice(0, column - 1).join("").length;
  };
  const [from, to] = [
    offset(remark.line, remark.column),
    offset(remark.end_line, remark.end_column),
  ];
  return { from, to, severity, message: told(remark) };
}
