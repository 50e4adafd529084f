// One view: its records, its plan, and how to read it.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, Refusal, useAction, useLoaded, viewPath } from "../api";
import { linkTo } from "../links";
import { useOverview } from "../overview";
import { Badge, Card, Choice, QuestionForm } from "../parts/controls";
import { Plan } from "../parts/plan";
import { RECORDS, Result } from "../parts/result";
import { Empty, Failure, Shown } from "../parts/states";
import type { Command, Explanation, Gateway, Page, Question, View } from "../types";
import { MODES } from "../types";
import { counted, healthOf, lagOf, readsPerRecord } from "../words";

export function ViewPage({ name, gateway }: { name: string; gateway: Gateway }): JSX.Element {
  const { views, sources } = useOverview(gateway);
  const content = (all: View[]): JSX.Element => {
    const view = all.find((it) => it.name === name);
    if (!view) return <Empty>There is no view “{name}”.</Empty>;
    const health = healthOf(view, all, sources);
    const { requests, errors } = view.traffic;
    return (
      <>
        <div class="row">
          <h1>{name}</h1>
          <Badge health={health} />
          <span class="grow" />
          {gateway.admin && <Actions view={view} onChange={views.reload} />}
        </div>
        <p class="quiet">
          Serves <code>{view.claim ?? "nothing"}</code>
          {view.reads.length > 0 && ` from ${view.reads.join(", ")}`}.{" "}
          {counted(requests, "query", "queries")}, {counted(errors, "error")}. Records read for each
          one returned: {readsPerRecord(view)}.{view.live && ` Lag: ${lagOf(view)}.`}
        </p>
        {health.details.map((detail) => (
          <div key={detail} class={`notice ${health.tone}`}>
            <pre>{detail}</pre>
          </div>
        ))}
        {view.claim && <Readings key={view.state} name={name} isAdmin={gateway.admin} />}
      </>
    );
  };
  return <Shown loaded={views}>{content}</Shown>;
}

function Actions({ view, onChange }: { view: View; onChange: () => void }): JSX.Element {
  const action = useAction();
  const [chosen, choose] = useState<View["mode"]>();
  const mode = chosen ?? view.mode;
  useEffect(() => choose(undefined), [view.mode]);
  const path = viewPath(view.name);
  const adjust = (body: object): Promise<void> =>
    action.run(() => call(path, { method: "PATCH", body }).then(onChange));
  const drop = async (): Promise<void> => {
    if (!confirm(`Drop the view “${view.name}”?`)) return;
    await call(path, { method: "DELETE" }).catch((error: Error) => {
      const hasReaders = error instanceof Refusal && error.status === 409;
      if (!hasReaders || !confirm(`The ${error.message}. Drop those too?`)) throw error;
      return call(path, { method: "DELETE", query: { cascade: true } });
    });
    location.hash = "#/";
  };
  return (
    <>
      <Choice label="Mode" options={MODES} value={mode} onChange={choose} />
      {mode !== view.mode && (
        <button type="button" onClick={() => adjust({ mode })}>
          Apply
        </button>
      )}
      <button type="button" onClick={() => adjust({ paused: view.state !== "paused" })}>
        {view.state === "paused" ? "Resume" : "Pause"}
      </button>
      <button type="button" onClick={() => action.run(drop)}>
        Drop
      </button>
      <a class="button primary" href={linkTo("editor", view.name)}>
        Edit
      </a>
      <Failure error={action.error} />
    </>
  );
}

function Readings({ name, isAdmin }: { name: string; isAdmin: boolean }): JSX.Element {
  const [question, setQuestion] = useState<Question>({});
  const query = { ...question, limit: RECORDS };
  const page = useLoaded(
    (signal) => call<Page>(viewPath(name, "records"), { query, signal }),
    [question],
  );
  const ask = (asked: Question): void => {
    setQuestion(asked);
    page.reload();
  };
  return (
    <>
      <Card title="Records">
        <QuestionForm action="Read" onAsk={ask} />
        <Shown loaded={page}>{(page) => <Result page={page} />}</Shown>
      </Card>
      <div class="halves">
        <Commands name={name} />
        {isAdmin && <Explained key={JSON.stringify(question)} name={name} question={question} />}
      </div>
    </>
  );
}

function Explained({ name, question }: { name: string; question: Question }): JSX.Element {
  const [analyze, setAnalyze] = useState(false);
  const query = { ...question, analyze };
  const loaded = useLoaded(
    (signal) => call<Explanation>(viewPath(name, "plan"), { query, signal }),
    [analyze],
  );
  return (
    <Card title="Plan">
      <Shown loaded={loaded}>
        {({ plan, analysis }) => (
          <>
            <Plan plan={plan} />
            {analysis ? (
              <p role="status">
                Read{" "}
                {analysis.read
                  .map((it) => `${counted(it.records, "record")} from ${it.location}`)
                  .join(", ") || "nothing"}
                . Returned {counted(analysis.returned, "record")} in {analysis.milliseconds} ms.
              </p>
            ) : (
              <button type="button" onClick={() => setAnalyze(true)}>
                Run it and count the records
              </button>
            )}
          </>
        )}
      </Shown>
    </Card>
  );
}

function Commands({ name }: { name: string }): JSX.Element {
  const loaded = useLoaded((signal) => call<Command[]>(viewPath(name, "commands"), { signal }), []);
  const [copied, setCopied] = useState<string>();
  const note = loaded.value?.find((it) => it.note)?.note;
  return (
    <Card title="Read it with your client">
      {note && <p class="notice warn">{note}</p>}
      <Shown loaded={loaded}>
        {(commands) =>
          commands.map(({ client, command }) => (
            <div key={client} class="command">
              <div class="row">
                <h3 class="grow">{client}</h3>
                {isSecureContext && (
                  <button
                    type="button"
                    aria-label={`Copy for ${client}`}
                    onClick={() =>
                      navigator.clipboard.writeText(command).then(() => setCopied(client))
                    }
                  >
                    {copied === client ? "Copied" : "Copy"}
                  </button>
                )}
              </div>
              <pre class="code">{command}</pre>
            </div>
          ))
        }
      </Shown>
    </Card>
  );
}
