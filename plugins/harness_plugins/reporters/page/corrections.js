// A reader's own verdicts. The browser keeps them until they are saved as the file for --labels.
const LABEL_COLUMNS = ["model", "task", "id", "condition", "arm", "response", "outcome"];
const STORAGE = `harness labels ${location.pathname}`;
/** By `keyOf`: a row of the file without its outcome, and the outcome. */
let corrections = new Map();
let hasStorage = true; // Some browsers give a file none. Corrections then last as long as the tab.

const rowOf = (model, item, arm, draw) => [
  ...[model.name, model.task[item], model.items.id[item]],
  ...[arm.condition, arm.name, model.texts[draw.texts[item]]?.trim() ? model.texts[draw.texts[item]] : "(empty)"],
];

/** As --labels reads a row: it holds in every arm with that reply, however it is spaced. */
const keyOf = ([name, task, id, condition, , text]) =>
  JSON.stringify([name, task, id, condition, text.replace(/^['\s]+/, "").trim().replace(/\s+/g, " ")]);

/** Another tab may have changed them. */
function readCorrections() {
  if (!hasStorage) return;
  try {
    const stored = JSON.parse(localStorage[STORAGE] ?? "[]").map(([row, outcome]) => [JSON.parse(row), outcome]);
    corrections = new Map(stored.map((label) => [keyOf(label[0]), label]));
  } catch {}
}

function correct(row, outcome, verdict) {
  readCorrections();
  if (outcome === verdict.outcome) corrections.delete(keyOf(row));
  else corrections.set(keyOf(row), [row, outcome]);
  try {
    localStorage[STORAGE] = JSON.stringify([...corrections.values()].map(([one, to]) => [JSON.stringify(one), to]));
  } catch {
    hasStorage = false;
  }
}

/** The labels that a model's report already has. */
function* labelsOf(model) {
  for (const arm of model.arms) {
    for (const draw of arm.draws) {
      for (const item of draw.texts.keys()) {
        const label = model.verdicts[draw.verdicts[item]]?.label;
        if (label) yield [rowOf(model, item, arm, draw), label];
      }
    }
  }
}

/** Those that would change this report, which may have been made again with them or other replies. */
function openCorrections(models) {
  readCorrections();
  const isOpen = ([key, [[name, task, id], outcome]]) => {
    const model = models.find((one) => one.name === name);
    const item = model?.items.id.findIndex((other, at) => other === id && model.task[at] === task);
    return model?.arms.some((arm) =>
      arm.draws.some((draw) => {
        const verdict = model.verdicts[draw.verdicts[item]];
        return verdict && verdict.outcome !== outcome && keyOf(rowOf(model, item, arm, draw)) === key;
      }),
    );
  };
  return [...corrections].filter(isOpen).map(([, label]) => label);
}

/** With the labels that the report already has, so that the file can replace the earlier one. */
function labelsFile(models) {
  const labels = [...models.flatMap((model) => [...labelsOf(model)]), ...openCorrections(models)];
  const rows = new Map(labels.map(([row, outcome]) => [keyOf(row), [...row, outcome]]));
  // A leading ' keeps a spreadsheet from running a cell, and the byte order mark tells it UTF-8.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [LABEL_COLUMNS, ...rows.values()].map((row) => `${row.map(cell)}\r\n`);
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}
