// The source browser.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, useLoaded } from "../api";
import { type Draft, draftOf, keepDraft, linkTo } from "../links";
import { Card, Choice, Scroller } from "../parts/controls";
import { Result } from "../parts/result";
import { Empty, Shown } from "../parts/states";
import type { Attribute, Gateway, Sample, Source, Table } from "../types";
import { extentOf, figure, typesOf } from "../words";

const LISTENERS = ["mongodb", "redis", "hbase"];

export function SourcesPage({ name, gateway }: { name?: string; gateway: Gateway }): JSX.Element {
  const loaded = useLoaded((signal) => call<Source[]>("sources", { signal }), []);
  const content = (sources: Source[]): JSX.Element => {
    const source = sources.find((it) => it.name === name) ?? sources[0];
    if (!source)
      return <Empty>No source is configured. Add [sources.NAME] with a url to notaql.toml.</Empty>;
    return (
      <>
        <nav class="row tabs" aria-label="Sources">
          {sources.map((it) => (
            <a
              key={it.name}
              href={linkTo("sources", it.name)}
              aria-current={it === source ? "page" : undefined}
            >
              {it.name}{" "}
              <span class={it.problem ? "badge bad" : "quiet"}>
                {it.problem ? "fails" : it.kind}
              </span>
            </a>
          ))}
        </nav>
        <Tables source={source.name} gateway={gateway} />
      </>
    );
  };
  return (
    <>
      <h1>Sources</h1>
      <Shown loaded={loaded}>{content}</Shown>
    </>
  );
}

function Tables({ source, gateway }: { source: string; gateway: Gateway }): JSX.Element {
  const loaded = useLoaded(
    (signal) => call<Table[]>(`sources/${encodeURIComponent(source)}/tables`, { signal }),
    [],
  );
  const [chosen, choose] = useState<string>();
  const content = (tables: Table[]): JSX.Element => {
    const engine = chosen ?? tables[0]?.engine;
    if (engine === undefined) return <Empty>Nothing to read was found in this source.</Empty>;
    return (
      <div class="browser">
        <nav class="card list" aria-label="Tables">
          {tables.map((it) => (
            <button
              key={it.engine}
              type="button"
              aria-pressed={it.engine === engine}
              onClick={() => choose(it.engine)}
            >
              {it.location.replace(/^\w+ /, "")}
            </button>
          ))}
        </nav>
        <Browsed key={engine} engine={engine} gateway={gateway} />
      </div>
    );
  };
  return <Shown loaded={loaded}>{content}</Shown>;
}

function Browsed({ engine, gateway }: { engine: string; gateway: Gateway }): JSX.Element {
  const loaded = useLoaded((signal) => call<Sample>("sample", { body: { engine }, signal }), []);
  const [picked, setPicked] = useState<Attribute[]>([]);
  const content = (sample: Sample): JSX.Element => {
    if (sample.size === 0) return <Empty>{sample.location} has no records.</Empty>;
    const toggle = (toggled: Attribute): void =>
      setPicked(sample.attributes.filter((it) => picked.includes(it) !== (it === toggled)));
    return (
      <>
        <div class="halves">
          <Card title="Attributes">
            <p class="quiet">{extentOf(sample)}</p>
            <Attributes sample={sample} picked={picked} toggle={toggle} />
          </Card>
          <Drafted engine={engine} picked={picked} gateway={gateway} />
        </div>
        <Card title="Records">
          <Result page={sample} />
        </Card>
      </>
    );
  };
  return <Shown loaded={loaded}>{content}</Shown>;
}

/** It rounds to neither end unless it is there. */
function percent(count: number, all: number): string {
  return `${figure(count === all ? 100 : Math.min(99.9, Math.max(0.1, (100 * count) / all)), 1)}%`;
}

function Attributes({
  sample,
  picked,
  toggle,
}: {
  sample: Sample;
  picked: Attribute[];
  toggle: (it: Attribute) => void;
}): JSX.Element {
  return (
    <Scroller label="Attributes to pick">
      <table>
        <thead>
          <tr>
            <th>Attribute</th>
            <th>Types</th>
            <th class="number">Occurs in</th>
          </tr>
        </thead>
        <tbody>
          {sample.attributes.map((attribute) => (
            <tr key={attribute.expression}>
              <td>
                <label class="field">
                  <input
                    type="checkbox"
                    checked={picked.includes(attribute)}
                    onChange={() => toggle(attribute)}
                  />
                  <code>{attribute.expression.slice("IN.".length)}</code>
                </label>
              </td>
              <td>{typesOf(attribute)}</td>
              <td class="number">
                {percent(attribute.records, sample.size)}{" "}
                <progress aria-hidden="true" value={attribute.records} max={sample.size} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}

function Drafted({
  engine,
  picked,
  gateway,
}: {
  engine: string;
  picked: Attribute[];
  gateway: Gateway;
}): JSX.Element {
  const isOn = (listener: string): boolean =>
    gateway.listeners.some(({ name }) => name === listener);
  const [listener, setListener] = useState(LISTENERS.find(isOn) ?? "mongodb");
  const body = { engine, listener, attributes: picked.map(({ path }) => path) };
  const loaded = useLoaded((signal) => call<Draft>("draft", { body, signal }), [body]);
  const open = (draft: Draft): void => {
    const unsaved = draftOf()?.script ?? draft.script;
    if (unsaved !== draft.script && !confirm("Replace the unsaved script in the editor?")) return;
    keepDraft(undefined, draft);
    location.hash = linkTo("editor");
  };
  return (
    <Card title="Draft">
      <div class="row">
        <Choice
          label="For clients of"
          options={LISTENERS}
          value={listener}
          onChange={setListener}
          nameOf={(it) => (isOn(it) ? it : `${it} (off)`)}
        />
        {picked.length === 0 && <span class="quiet">Pick attributes to keep just those.</span>}
      </div>
      <Shown loaded={loaded}>
        {(draft) => (
          <>
            <pre class="code">{draft.script}</pre>
            <button
              type="button"
              class="primary"
              aria-disabled={loaded.isLoading}
              onClick={() => loaded.isLoading || open(draft)}
            >
              Open in the editor
            </button>
          </>
        )}
      </Shown>
    </Card>
  );
}
