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

/**
 * The matching items, how many were in scope, and for each arm how many replies have each outcome
 * under all the other filters. An item passes an arm's filter if any of its draws does.
 */
function match(model, view) {
  const arms = model.arms.filter((arm) => arm.isMain || view.arms.has(arm.key));
  const chosen = arms.filter((arm) => view.arms.has(arm.key));
  const filters = chosen
    .filter((arm) => view.arms.get(arm.key).length)
    .map((arm) => [arm, model.verdicts.map((v) => view.arms.get(arm.key).includes(v.outcome))]);
  const group = view.group && new Set(model.groups.get(view.group));
  const [, , isDisputed] = DISAGREEMENTS.find(([name]) => name === view.disagree) ?? [];
  const disputed = isDisputed && model.verdicts.map(isDisputed);
  const isFound = searcher(model, view, arms);
  const has = (arm, item, wanted) => arm.draws.some((draw) => wanted[draw.verdicts[item]]);
  const any = model.verdicts.map(() => true);

  const tallies = new Map(arms.map((arm) => [arm, model.verdicts.map(() => 0)]));
  const items = [];
  let scope = 0;
  for (let item = 0; item < model.task.length; item++) {
    if (view.task && model.task[item] !== view.task) continue;
    if (view.split && model.split[item] !== view.split) continue;
    if ((group && !group.has(item)) || !chosen.every((arm) => has(arm, item, any))) continue;
    scope++;
    if (!isFound(item) || (disputed && !arms.some((arm) => has(arm, item, disputed)))) continue;
    const failed = filters.filter(([arm, wanted]) => !has(arm, item, wanted)).map(([arm]) => arm);
    if (failed.length > 1) continue;
    if (!failed.length) items.push(item);
    for (const arm of failed.length ? failed : arms) {
      const tally = tallies.get(arm);
      for (const { verdicts } of arm.draws) if (verdicts[item] >= 0) tally[verdicts[item]]++;
    }
  }
  const byOutcome = (tally) =>
    tally.reduce((sums, count, at) => {
      const { outcome } = model.verdicts[at];
      return sums.set(outcome, (sums.get(outcome) ?? 0) + count);
    }, new Map());
  return { arms, items, scope, counts: new Map(arms.map((arm) => [arm, byOutcome(tallies.get(arm))])) };
}
