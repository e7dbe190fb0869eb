// A reader's own verdicts. The browser keeps them until they are saved as the file for --labels.
const LABEL_COLUMNS = ["model", "task", "id", "condition", "arm", "response", "outcome"];
const STORAGE = `harness labels ${location.pathname}`;
const corrections = new Map();
try {
  for (const [key, outcome] of JSON.parse(localStorage[STORAGE] ?? "[]")) corrections.set(key, outcome);
} catch {
  // Some browsers give a file no storage. Corrections then last as long as the tab.
}

const labelKey = (model, item, arm, text) =>
  JSON.stringify([model.name, model.task[item], model.items.id[item], arm.condition, arm.name, text]);

function correct(key, outcome, verdict) {
  if (outcome === verdict.outcome) corrections.delete(key);
  else corrections.set(key, outcome);
  try {
    localStorage[STORAGE] = JSON.stringify([...corrections]);
  } catch {}
}

/** The labels that a model's report already has, each as its key and its outcome. */
function* labelsOf(model) {
  for (const arm of model.arms) {
    for (const { verdicts, texts } of arm.draws) {
      for (const [item, text] of texts.entries()) {
        const label = model.verdicts[verdicts[item]]?.label;
        if (label) yield [labelKey(model, item, arm, model.texts[text] ?? ""), label];
      }
    }
  }
}

/** The report may have been made again since: with the saved file, or with other replies. */
function forgetSettled(model, modelNames) {
  const isOpen = (key, outcome) => {
    const [name, task, id] = JSON.parse(key);
    if (name !== model.name) return modelNames.includes(name);
    const item = model.items.id.findIndex((other, at) => other === id && model.task[at] === task);
    return model.arms.some((arm) =>
      arm.draws.some(({ verdicts, texts }) => {
        const verdict = model.verdicts[verdicts[item]];
        return verdict && verdict.outcome !== outcome && labelKey(model, item, arm, model.texts[texts[item]] ?? "") === key;
      }),
    );
  };
  for (const [key, outcome] of corrections) if (!isOpen(key, outcome)) corrections.delete(key);
}

/** With the labels that the report already has, so that the file can replace the earlier one. */
function labelsFile(models) {
  const labels = new Map([...models.flatMap((model) => [...labelsOf(model)]), ...corrections]);
  const rows = [LABEL_COLUMNS, ...[...labels].map(([key, outcome]) => [...JSON.parse(key), outcome])];
  // A leading ' keeps a spreadsheet from running a cell, and the byte order mark tells it UTF-8.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map(cell)}\r\n`);
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}
