import type { JSX } from "preact";
import { logIn, useAction } from "../api";
import { Failure } from "../parts/states";

export function LoginPage({ cause, onDone }: { cause: string; onDone: () => void }): JSX.Element {
  const action = useAction();
  const submit = (form: HTMLFormElement): void => {
    const given = new FormData(form);
    action.run(() => logIn(String(given.get("name")), String(given.get("password"))).then(onDone));
  };
  return (
    <form
      class="card login"
      onSubmit={(event) => {
        event.preventDefault();
        submit(event.currentTarget);
      }}
    >
      <h1>Log in</h1>
      <p class="quiet">The gateway says: {cause}.</p>
      <label>
        Name <input name="name" autocomplete="username" required />
      </label>
      <label>
        Password <input name="password" type="password" autocomplete="current-password" required />
      </label>
      <button type="submit" class="primary">
        Log in
      </button>
      <Failure error={action.error} />
    </form>
  );
}
