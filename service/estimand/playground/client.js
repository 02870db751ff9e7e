// A request is `{path, table, options, body}`, where `table` is a File or pasted text.

const PASTED_NAME = "table.csv";

/** The service's problem document, or one made up here where it sent none. */
export class Refusal extends Error {
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

async function call(path, key, options) {
  // No header can hold other characters, so no service can have such a key.
  if (/[^ -~]/.test(key)) throw new Refusal({ code: "unauthorized" });
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    const detail = "Check that it is running, and open any file again if it has changed since.";
    throw new Refusal({ title: "The request did not reach the service", detail });
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const detail = `Its status was ${response.status}.`;
  throw new Refusal(reply?.code ? reply : { title: "The reply cannot be read", detail });
}

export const get = (path, key) => call(path, key);

export function post({ path, table, options, body }, key, signal) {
  const form = new FormData();
  form.append("table", table instanceof File ? table : new File([table], PASTED_NAME));
  if (body) form.append("request", new Blob([JSON.stringify(body)], { type: "application/json" }));
  for (const [name, value] of Object.entries(options)) form.append(name, value);
  return call(path, key, { method: "POST", body: form, signal });
}
