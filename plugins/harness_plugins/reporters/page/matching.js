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

const has = (arm, item, wanted) => arm.draws.some((draw) => wanted[draw.verdicts[item]]);
const increment = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);
const chosenArms = (model, view) => [...view.arms.keys()].flatMap((key) => model.arms.filter((arm) => arm.key === key));
const verdictsWith = (model, outcomes) => model.verdicts.map((verdict) => outcomes.includes(verdict.outcome));

/** Whether search and `disagree` look at a reply: it passes its arm's filter, or no arm is named. */
function isLookedAt(view, arm, verdict) {
  if (!view.arms.size) return arm.isMain;
  const wanted = view.arms.get(arm.key);
  return wanted?.length === 0 || Boolean(wanted?.includes(verdict.outcome));
}

/** Whether an item has a reply that the view looks at, and that passes a test of its text's and verdict's positions. */
function withReply(model, view, test) {
  const arms = view.arms.size ? chosenArms(model, view) : model.arms.filter((arm) => arm.isMain);
  const looked = arms.map((arm) => model.verdicts.map((verdict) => isLookedAt(view, arm, verdict)));
  return (item) =>
    arms.some((arm, at) =>
      arm.draws.some(({ texts, verdicts }) => looked[at][verdicts[item]] && test(texts[item], verdicts[item])),
    );
}

/** Whether an item has the searched text. Each distinct text is searched once, for all the counts. */
function searcher(model, view) {
  if (!view.search.trim()) return () => true;
  const { question, messages, answers, id, image, choices } = model.items;
  const fields = new Map([
    ["question", (item) => [question[item], ...choices[item], ...messages[item].flatMap(({ parts }) => parts.filter((part) => part.trim))]],
    ["gold", (item) => answers[item]],
    ["name", (item) => [id[item], image[item]]],
  ]).get(view.within);
  if (model.searched?.search !== view.search || model.searched.within !== view.within) {
    const pattern = patternOf(view.search);
    const texts = fields ? id.map((_, item) => fields(item)) : model.texts.map((text) => [text]);
    model.searched = { ...view, found: texts.map((some) => some.some((text) => pattern.test(text))) };
  }
  const { found } = model.searched;
  return fields ? (item) => found[item] : withReply(model, view, (text) => found[text]);
}

/**
 * The view's `items`, and how many they are `among`: those that pass every filter by outcome but the
 * last, which is the 269 in "134 of 269 right answers are lost". One draw is enough to pass.
 */
function select(model, view) {
  const chosen = chosenArms(model, view);
  const group = view.group && new Set(model.groups.get(view.group));
  const [any, without, changed] = [OUTCOMES, view.without.split(","), [view.changed]].map((some) => verdictsWith(model, some));
  const scope = [...model.task.keys()].filter(
    (item) =>
      (!view.task || model.task[item] === view.task) &&
      (!view.split || model.split[item] === view.split) &&
      (!group || group.has(item)) &&
      chosen.every((arm) => has(arm, item, any) && !has(arm, item, without)),
  );
  const filters = chosen
    .filter((arm) => view.arms.get(arm.key).length)
    .map((arm) => [arm, verdictsWith(model, view.arms.get(arm.key))]);
  const passes = (some) => (item) => some.every(([arm, wanted]) => has(arm, item, wanted));
  let items = scope.filter(passes(filters)).filter(searcher(model, view));
  const [, , isDisputed] = DISAGREEMENTS.find(([name]) => name === view.disagree) ?? [];
  if (isDisputed) items = items.filter(withReply(model, view, (_, at) => isDisputed(model.verdicts[at])));
  if (view.changed && chosen.length > 1) {
    items = items.filter((item) => has(chosen[0], item, changed) !== has(chosen[1], item, changed));
  }
  return { items, among: scope.filter(passes(filters.slice(0, -1))).length };
}

/** The view's items, with the counts beside them. Each count is what a click on it would show. */
function match(model, view) {
  const arms = model.arms.filter((arm) => arm.isMain || view.arms.has(arm.key));
  const chosen = chosenArms(model, view);
  const counts = arms.map((arm) => {
    const { items } = select(model, { ...view, arms: new Map(view.arms).set(arm.key, []) });
    return [arm, outcomeCounts(model, arm, items)];
  });
  return { ...select(model, view), arms, chosen, counts: new Map(counts) };
}

function outcomeCounts(model, arm, items) {
  const counts = new Map();
  for (const { verdicts } of arm.draws) {
    for (const item of items) if (verdicts[item] >= 0) increment(counts, model.verdicts[verdicts[item]].outcome);
  }
  return counts;
}
