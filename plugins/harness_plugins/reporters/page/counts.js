// What stands above the list: how many questions match and why, and what the page lacks.
function showCount(view, { chosen, items, among, counts }) {
  byId("count").textContent = `${digits(items.length)} of ${counted(among, "question")}`;
  const filters = chosen.filter((arm) => view.arms.get(arm.key).length).map((arm) => {
    const outcomes = view.arms.get(arm.key);
    const sum = (some) => digits(some.reduce((total, outcome) => total + (counts.get(arm).get(outcome) ?? 0), 0));
    const draws = ` in some draw (${sum(outcomes)} of ${sum(OUTCOMES)} replies)`;
    return `${outcomes.join(" or ")} under “${arm.label}”${arm.draws.length > 1 ? draws : ""}`;
  });
  const last = filters.pop();
  const why = filters.length ? `of those ${filters.join(" and ")}, the ones ${last}` : last;
  const where = [view.model, view.task, view.split && `${view.split} photos`, view.group && `group ${view.group}`];
  const labels = chosen.map((arm) => `“${arm.label}”`);
  const isInReplies = view.disagree || (view.search.trim() && !view.within);
  const narrower = [
    view.without && chosen.length && `leaving out those ${view.without.replaceAll(",", " or ")}`,
    view.changed && chosen.length > 1 && `${view.changed} under only one of ${labels[0]} and ${labels[1]}`,
    isInReplies && chosen.length && `looking only at the replies of ${labels.join(" and ")}`,
  ];
  byId("about").textContent = [...where, why, ...narrower].filter(Boolean).join(" · ");
  byId("nothing").hidden = items.length > 0;
}

function showLimits(model, view, { arms, items }) {
  const unshown = items.filter((item) => item >= model.held).length;
  const unseen = items.filter((item) => photosOf(model, item).includes("")).length;
  const unknown = [...view.arms.keys()].filter((key) => !arms.some((arm) => arm.key === key));
  const known = { model: [model.name], task: model.task, split: model.split, group: [...model.groups.keys()] };
  known.disagree = DISAGREEMENTS.map(([name]) => name);
  for (const [field, values] of Object.entries(known)) {
    if (view[field] && !values.includes(view[field])) unknown.push(view[field]);
  }
  const limits = [
    unknown.length && `This report has no ${unknown.join(" or ")}, which the address names.`,
    unshown && `${counted(unshown, "question")} did not fit on the page: they are counted, but not shown.`,
    model.held < model.task.length &&
      `Search covers the ${counted(model.held, "question")} that fit. The run’s folder has every reply.`,
    unseen && `The page had no room for the photos of ${counted(unseen, "question")}, which come later in the list.`,
  ].filter(Boolean);
  byId("limits").textContent = limits.join(" ");
  byId("limits").hidden = !limits.length;
}
