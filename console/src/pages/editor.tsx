// Writing a view: its script, with its input, its output and its plan as one types.

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, type Loaded, Refusal, useAction, useLoaded, viewPath } from "../api";
import { Code, type Findings, told } from "../editor/code";
import { type Input, inputsOf } from "../editor/tokens";
import { type Draft, draftOf, keepDraft, linkTo } from "../links";
import { Card, Choice, QuestionForm } from "../parts/controls";
import { Plan } from "../parts/plan";
import { RECORDS, Result } from "../parts/result";
import { Empty, Failure, Shown } from "../parts/states";
import type { Checked, Gateway, Output, Question, Sample, View } from "../types";
import { MODES } from "../types";
import { extentOf, typesOf } from "../words";

/** Pauses in typing. A check asks no source, and a preview does. */
const [CHECK_MS, PREVIEW_MS] = [150, 600];
const NOTHING: Checked = { errors: [], warnings: [], outputs: [] };

type Sampled = Input & { sample?: Sample; error?: Error };

export function EditorPage({ name, gateway }: { name?: string; gateway: Gateway }): JSX.Element {
  const loaded = useLoaded(
    async (signal) => (name ? call<View>(viewPath(name), { signal }) : null),
    [],
  );
  // The view has been dropped, but what was typed can still be saved.
  if (loaded.error instanceof Refusal && loaded.error.status === 404 && draftOf(name)) {
    return <Editor own={name} gateway={gateway} />;
  }
  return (
    <Shown loaded={loaded}>
      {(view) => <Editor own={view?.name} view={view ?? undefined} gateway={gateway} />}
    </Shown>
  );
}

function useSettled(value: string, ms: number): string {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), ms);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

function useChecked(
  route: string,
  body: { script: string; [more: string]: unknown },
): Loaded<Checked & Findings> {
  return useLoaded(
    async (signal) => {
      const asked = { body: { ...body, as_view: true }, signal };
      const checked = body.script.trim() ? await call<Checked>(route, asked) : NOTHING;
      return { ...checked, script: body.script };
    },
    [body],
  );
}

/** Each input is sampled by itself, so completion works while the rest of the script has errors. */
function useSamples(script: string, view?: string): Loaded<Sampled[]> {
  const inputs = inputsOf(script);
  return useLoaded(
    async (signal) => {
      const all: Sampled[] = [];
      for (const input of inputs) {
        const sample = call<Sample>("sample", { body: { engine: input.engine, view }, signal });
        all.push(
          await sample
            .then((sample) => ({ ...input, sample }))
            .catch((error: Error) => ({ ...input, error })),
        );
      }
      return all;
    },
    [inputs],
  );
}

function draftFrom(view?: View): Draft {
  if (!view) return { name: "", script: "", mode: "virtual" };
  const [{ name, mode }, { script = "", sha256 }] = [view, view.stored ?? view];
  return { name, script: script.replace(/\r\n?/g, "\n"), mode, opened: { sha256, mode } };
}

function Editor({
  own,
  view,
  gateway,
}: {
  own?: string;
  view?: View;
  gateway: Gateway;
}): JSX.Element {
  const [saved, setSaved] = useState(draftFrom(view));
  const [draft, setDraft] = useState(draftOf(own) ?? saved);
  const mode = draft.mode ?? "virtual";
  const [question, setQuestion] = useState<Question>({});
  const [edition, setEdition] = useState(0);
  const isEdited = draft.script !== saved.script || mode !== saved.mode;
  useEffect(() => keepDraft(own, isEdited ? draft : null), [draft]);
  const latest = useRef(draft);
  latest.current = draft;
  const saving = useAction();
  const edit = (change: Partial<Draft>): void => {
    setDraft((old) => ({ ...old, ...change }));
    saving.dismiss();
  };
  const others = useLoaded(async (signal) => (own ? [] : call<View[]>("views", { signal })), []);
  const twin = others.value?.find(({ name }) => name.toLowerCase() === draft.name.toLowerCase());

  const script = useSettled(draft.script, PREVIEW_MS);
  const checked = useChecked("check", { script: useSettled(draft.script, CHECK_MS), view: own });
  const preview = useChecked("preview", { script, view: own, limit: RECORDS });
  // By itself, so that a faulty question leaves the output standing.
  const isAsked = Boolean(question.key || question.filter);
  const asked = useChecked("preview", {
    script: isAsked ? script : "",
    view: own,
    limit: 1,
    ...question,
  });
  const samples = useSamples(script, own);
  const findings = preview.value?.script === draft.script ? preview.value : checked.value;
  const attributes = (samples.value ?? []).flatMap(({ root, sample }) =>
    (sample?.attributes ?? []).map((it) => ({
      label: root + it.expression.slice("IN".length),
      detail: typesOf(it),
    })),
  );

  const save = async (opened: Draft["opened"]): Promise<void> => {
    const { sha256 } = await call<View>(viewPath(draft.name), {
      method: "PUT",
      body: { script: draft.script, replace: Boolean(own), mode, opened },
    });
    keepDraft(own, null);
    if (latest.current.script === draft.script) {
      location.hash = linkTo("view", draft.name);
      return;
    }
    // More has been typed meanwhile.
    const further = { ...latest.current, name: draft.name, opened: { sha256, mode } };
    keepDraft(draft.name, further);
    if (own) {
      setSaved(draft);
      setDraft(further);
    } else {
      location.hash = linkTo("editor", draft.name);
    }
  };
  const isOvertaken = own && saving.error instanceof Refusal && saving.error.status === 409;
  const restore = async (): Promise<void> => {
    const now = draftFrom(own ? await call<View>(viewPath(own)) : undefined);
    setSaved(now);
    setDraft(now);
    setEdition(edition + 1);
  };
  const discard = (): void => {
    if (confirm("Discard what you have not saved?")) saving.run(restore);
  };
  return (
    <>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          saving.run(() => save(draft.opened));
        }}
        onKeyDown={(event) => {
          if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          event.currentTarget.requestSubmit();
        }}
      >
        <div class="row">
          <h1 class="grow">{own ? `Edit ${own}` : "New view"}</h1>
          {!own && (
            <label class="field">
              Name{" "}
              <input
                value={draft.name}
                required
                onInput={(event) => edit({ name: event.currentTarget.value.trim() })}
              />
            </label>
          )}
          <Choice label="Mode" options={MODES} value={mode} onChange={(mode) => edit({ mode })} />
          <button type="button" disabled={!isEdited && !isOvertaken} onClick={discard}>
            Discard
          </button>
          <button
            type="submit"
            class="primary"
            aria-busy={saving.isBusy}
            aria-keyshortcuts="Control+S"
          >
            Save
          </button>
        </div>
        <Failure error={saving.error} />
        {isOvertaken && (
          <div class="row">
            <button type="button" onClick={() => saving.run(() => save(undefined))}>
              Save over that change
            </button>
            <span class="quiet">Discard shows the view as it is now.</span>
          </div>
        )}
        {twin && !saving.error && (
          <p class="notice bad">There is a view “{twin.name}” already. Choose another name.</p>
        )}
        {view?.stored && view.claim && (
          <p class="notice warn">This is its file. Its last good version stays in service.</p>
        )}
        <Code
          key={edition}
          initial={draft.script}
          findings={findings}
          vocabulary={{ attributes, functions: gateway.functions }}
          onChange={(script) => edit({ script })}
        />
      </form>
      <Problems findings={findings} />
      <div class="halves">
        <Card title="Input">
          <Shown loaded={samples}>{(all) => <Inputs all={all} />}</Shown>
        </Card>
        <Card title="Output">
          <Outputs preview={preview} script={draft.script}>
            {(output) => (
              <>
                <h3>{output.output}</h3>
                {output.note && <p class="notice warn">{output.note}</p>}
                <Result page={output} />
              </>
            )}
          </Outputs>
        </Card>
      </div>
      <Card title="Plan">
        <QuestionForm action="Explain" onAsk={setQuestion} />
        <Outputs preview={isAsked ? asked : preview} script={draft.script}>
          {(output) => <Plan plan={output.plan} />}
        </Outputs>
      </Card>
    </>
  );
}

function Problems({ findings }: { findings?: Findings }): JSX.Element {
  const errors = (findings?.errors ?? []).map((remark) => ({ remark, tone: "bad" }));
  const warnings = (findings?.warnings ?? []).map((remark) => ({ remark, tone: "warn" }));
  return (
    <ul class="problems" aria-label="Problems" aria-live="polite">
      {[...errors, ...warnings].map(({ remark, tone }, at) => (
        <li key={at} class={`notice ${tone}`}>
          {tone === "bad" ? "Error" : "Warning"} in line {remark.line}: {told(remark)}
        </li>
      ))}
    </ul>
  );
}

function Inputs({ all }: { all: Sampled[] }): JSX.Element {
  if (all.length === 0) {
    return (
      <Empty>
        Name a table in IN-ENGINE to see its records, or{" "}
        <a href={linkTo("sources")}>draft a script from a source</a>.
      </Empty>
    );
  }
  return (
    <>
      {all.map(({ sample, error }, at) => (
        <div key={at}>
          <Failure error={error} />
          {sample && (
            <>
              <h3>
                {sample.location} <span class="quiet">{extentOf(sample)}</span>
              </h3>
              <Result page={sample} />
            </>
          )}
        </div>
      ))}
    </>
  );
}

function Outputs({
  preview,
  script,
  children,
}: {
  preview: Loaded<Checked & Findings>;
  /** As it is now. */
  script: string;
  children: (output: Output) => JSX.Element;
}): JSX.Element {
  const content = ({ outputs, errors }: Checked): JSX.Element | JSX.Element[] => {
    if (outputs.length > 0)
      return outputs.map((output, at) => <div key={at}>{children(output)}</div>);
    return (
      <Empty>
        {errors.length > 0
          ? "This shows once the script has no errors."
          : "This shows as you type."}
      </Empty>
    );
  };
  const isStale = Boolean(preview.value?.outputs.length) && preview.value?.script !== script;
  return (
    <>
      {isStale && <span class="badge warn corner">Out of date</span>}
      <Shown loaded={{ ...preview, isLoading: preview.isLoading || isStale }}>{content}</Shown>
    </>
  );
}
