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

/** Each reply of a model that has a text on the page, as its label's key and its verdict. */
function* labelled(model, isWanted) {
  for (const arm of model.arms) {
    for (const { verdicts, texts } of arm.draws) {
      for (const [item, text] of texts.entries()) {
        const verdict = model.verdicts[verdicts[item]];
        if (verdict && isWanted(verdict)) yield [labelKey(model, item, arm, model.texts[text] ?? ""), verdict];
      }
    }
  }
}

/** With the labels that the report already has, so that the file can replace the earlier one. */
function labelsFile(models) {
  const earlier = models.flatMap((model) => [...labelled(model, (verdict) => verdict.label)]);
  const labels = new Map([...earlier.map(([key, verdict]) => [key, verdict.label]), ...corrections]);
  const rows = [LABEL_COLUMNS, ...[...labels].map(([key, outcome]) => [...JSON.parse(key), outcome])];
  // A leading ' keeps a spreadsheet from running a cell, and the byte order mark tells it UTF-8.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map(cell)}\r\n`);
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}
