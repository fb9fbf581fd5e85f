// The Derive view: the derivation follows the formula as it is typed.
import { getPart, parseHtml, showError } from "./dom.js";
import { FormulaField } from "./formula_field.js";
import { Downloads, JobQueue } from "./jobs.js";
import { readForm } from "./state.js";

const TYPING_PAUSE = 50; // milliseconds from the last edit, during which the preview already runs

export function createDeriveView(view, form) {
  const field = new FormulaField(view);
  const queue = new JobQueue(view);
  const downloads = new Downloads(view);
  const output = getPart(view, "output");
  let latestEditId = 0;

  async function showDerivation() {
    const fields = readForm(form);
    const message = await queue.submit("explain", fields);
    if (!message) return;
    showError(getPart(view, "error"), message.error);
    output.classList.remove("is-stale");
    output.replaceChildren(parseHtml(message.result?.html ?? ""));
    if (message.result) downloads.show("explain", fields, message.result.command);
    else downloads.hide();
  }

  async function refreshView() {
    const editId = ++latestEditId;
    queue.supersede();
    output.classList.add("is-stale");
    showError(getPart(view, "error"), null);
    const pause = new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE));
    const [isValid] = await Promise.all([field.refreshPreview(), pause]);
    if (isValid === null || editId !== latestEditId) return;
    if (isValid) return showDerivation();
    downloads.hide();
    if (!form.formula.value.trim()) output.replaceChildren();
  }

  return { refreshView };
}
