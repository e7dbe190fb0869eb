// Which items a view shows. `explorer.py` packs a model: an arm has one draw or several, each with
// positions in `model.verdicts` and `model.texts` by item, and -1 where the item was not asked.
const differ = (one, other) => Boolean(one && other) && one !== other;
const ruleDiffers = ({ paper_rule, outcome }) =>
  typeof paper_rule === "boolean" && outcome !== "failed" && paper_rule !== (outcome === "abstained");
const DISAGREEMENTS = [
  ["judge", "judge against detector", (v) => differ(v.judge_outcome, v.detector_outcome)],
  ["label", "labels against scorer", (v) => differ(v.label, v.judge_outcome ?? v.detector_outcome)],
  ["paper", "paper’s rule against verdict", ruleDiffers],
];

async function unpack(script) {
  const letters = atob(script.textContent);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const model = await new Response(json).json();
  return { ...model, groups: new Map(model.groups) };
}

const patternOf = (search, flags = "") =>
  new RegExp(search.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), `iu${flags}`);

/** Whether an item has the searched text. Each distinct reply is searched once. */
function searcher(model, view, arms) {
  if (!view.search.trim()) return () => true;
  const pattern = patternOf(view.search);
  const { question, answers, id, image, choices } = model.items;
  const fields = new Map([
    ["question", (item) => [question[item], ...(choices?.[item] ?? [])]],
    ["gold", (item) => answers[item]],
    ["name", (item) => [id[item], image[item]]],
  ]).get(view.within);
  if (fields) return (item) => item < model.held && fields(item).some((text) => pattern.test(text));
  const found = model.texts.map((text) => pattern.test(text));
  return (item) => arms.some((arm) => arm.draws.some((draw) => found[draw.texts[item]]));
}

const has = (arm, item, wanted) => arm.draws.some((draw) => wanted[draw.verdicts[item]]);
const increment = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);

/** The items in the view's task, split and group that each of the `chosen` arms was asked. */
function scopeOf(model, view, chosen) {
  const group = view.group && new Set(model.groups.get(view.group));
  const any = model.verdicts.map(() => true);
  return [...model.task.keys()].filter(
    (item) =>
      (!view.task || model.task[item] === view.task) &&
      (!view.split || model.split[item] === view.split) &&
      (!group || group.has(item)) &&
      chosen.every((arm) => has(arm, item, any)),
  );
}

/**
 * An item passes an arm's filter if any of its draws does. `among` counts those that pass every
 * filter but the last, which is the 269 in "134 of 269 right answers are lost".
 */
function match(model, view) {
  const arms = model.arms.filter((arm) => arm.isMain || view.arms.has(arm.key));
  const chosen = [...view.arms.keys()].flatMap((key) => arms.filter((arm) => arm.key === key));
  const filters = chosen
    .filter((arm) => view.arms.get(arm.key).length)
    .map((arm) => [arm, model.verdicts.map((v) => view.arms.get(arm.key).includes(v.outcome))]);
  const passes = (some) => (item) => some.every(([arm, wanted]) => has(arm, item, wanted));
  const [, , isDisputed] = DISAGREEMENTS.find(([name]) => name === view.disagree) ?? [];
  const disputed = isDisputed && model.verdicts.map(isDisputed);

  const scope = scopeOf(model, view, chosen);
  const found = scope
    .filter(searcher(model, view, arms))
    .filter((item) => !disputed || arms.some((arm) => has(arm, item, disputed)));
  // What a click on an arm's outcome would show: all the other arms' filters hold.
  const counts = arms.map((arm) => {
    const items = found.filter(passes(filters.filter(([other]) => other !== arm)));
    return [arm, outcomeCounts(model, arm, items)];
  });
  const pair = [chosen, arms].find((two) => two.length === 2 && two.every((arm) => arm.draws.length === 1));
  return {
    arms,
    chosen,
    items: found.filter(passes(filters)),
    among: scope.filter(passes(filters.slice(0, -1))).length,
    counts: new Map(counts),
    pair,
    crossed: pair && crossCounts(model, pair, found),
  };
}

function outcomeCounts(model, arm, items) {
  const counts = new Map();
  for (const { verdicts } of arm.draws) {
    for (const item of items) if (verdicts[item] >= 0) increment(counts, model.verdicts[verdicts[item]].outcome);
  }
  return counts;
}

/** For each outcome in the first arm, how many items have each outcome in the second. */
function crossCounts(model, pair, items) {
  const counts = new Map(OUTCOMES.map((outcome) => [outcome, new Map()]));
  for (const item of items) {
    const [first, second] = pair.map((arm) => model.verdicts[arm.draws[0].verdicts[item]]?.outcome);
    if (first && second) increment(counts.get(first), second);
  }
  return counts;
}
