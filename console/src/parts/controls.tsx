// Controls that several pages have.

import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import type { Question } from "../types";
import type { Health } from "../words";

interface Choosing<T extends string> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
  nameOf?: (option: T) => string;
}

export function Choice<T extends string>({
  label,
  options,
  value,
  onChange,
  nameOf,
}: Choosing<T>): JSX.Element {
  const id = useId();
  return (
    <span class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map((option) => (
          <option key={option} value={option}>
            {nameOf?.(option) ?? option}
          </option>
        ))}
      </select>
    </span>
  );
}

/** Radio buttons side by side, so the arrow keys move between them. */
export function Switch<T extends string>({
  label,
  options,
  value,
  onChange,
}: Choosing<T>): JSX.Element {
  const group = useId();
  return (
    <fieldset class="switch" aria-label={label}>
      {options.map((option) => (
        <label key={option}>
          <input
            type="radio"
            name={group}
            checked={option === value}
            onChange={() => onChange(option)}
          />
          {option}
        </label>
      ))}
    </fieldset>
  );
}

export function Card({
  title,
  children,
}: {
  title: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

/** The keyboard can scroll only what it can focus. */
export function Scroller({
  label,
  children,
}: {
  label: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
    <section class="scroller" aria-label={label} tabIndex={0}>
      {children}
    </section>
  );
}

export function Badge({ health }: { health: Health }): JSX.Element {
  return (
    <span class={`badge ${health.tone}`} title={health.details.join("\n")}>
      {health.label}
    </span>
  );
}

export function QuestionForm({
  action,
  onAsk,
}: {
  action: string;
  onAsk: (question: Question) => void;
}): JSX.Element {
  const submit = (form: HTMLFormElement): void => {
    const given = (name: string): string | undefined =>
      String(new FormData(form).get(name)) || undefined;
    onAsk({ key: given("key"), filter: given("filter") });
  };
  return (
    <form
      class="row"
      onSubmit={(event) => {
        event.preventDefault();
        submit(event.currentTarget);
      }}
    >
      <label class="field">
        Key <input name="key" autocomplete="off" spellcheck={false} />
      </label>
      <label class="field grow">
        Filter{" "}
        <input
          name="filter"
          placeholder={'{"total": {"$gt": 40}}'}
          autocomplete="off"
          spellcheck={false}
        />
      </label>
      <button type="submit">{action}</button>
    </form>
  );
}
