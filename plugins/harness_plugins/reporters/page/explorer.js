// Shows the view that the address names. A control only changes the address.
const CARDS_AT_ONCE = 24;
const names = [...byId("model").options].map((option) => option.value);
const unpacked = [];
let view, nextCards;

const go = (changes) => (location.hash = addressOf({ ...view, ...changes }));

const load = (at) => (unpacked[at] ??= unpack(document.querySelectorAll("script.replies")[at]));
const loadAll = () => Promise.all(names.map((_, at) => load(at)));

async function show() {
  const [address, wanted] = [location.hash, readView()];
  const isOpening = wanted && byId("explorer").hidden;
  byId("explorer").hidden = !wanted;
  byId("report").inert = Boolean(wanted);
  if (!wanted) return;
  if (isOpening) byId("explorer").focus();
  byId("explorer").ariaBusy = true;
  const model = await load(Math.max(0, names.indexOf(wanted.model)));
  if (address !== location.hash) return;
  view = wanted;
  const found = match(model, view);
  showFilters(model, found);
  showCount(view, found);
  showLimits(model, view, found);
  const waiting = found.items.filter((item) => item < model.held);
  nextCards = () =>
    waiting.splice(0, CARDS_AT_ONCE).map((item) => card(model, item, view, found.arms));
  byId("cards").replaceChildren(...nextCards());
  if (isOpening || !byId("filters").contains(document.activeElement) || isWide.matches) {
    byId("explorer").scrollTop = 0;
  }
  byId("explorer").ariaBusy = false;
  watchTheEnd();
}

/**
 * `choices` are each a value, its text and how many questions it would show. A list that offers no
 * choice is hidden. A value that only the address has still shows.
 */
function offer(id, choices, least) {
  const options = choices.map(([value, text, count]) =>
    element("option", { value, disabled: !count && value !== view[id] }, `${text} (${digits(count)})`),
  );
  if (view[id] && !choices.some(([value]) => value === view[id])) options.push(new Option(view[id]));
  byId(id).replaceChildren(new Option(id === "disagree" ? "no filter" : "all", ""), ...options);
  byId(id).value = view[id];
  byId(id).closest("label").hidden = choices.length < least && !view[id];
}

function showFilters(model, { arms, counts, items }) {
  const focused = document.activeElement.id;
  const itemsWith = (changes) => select(model, { ...view, ...changes }).items;
  byId("model").value = model.name;
  for (const id of ["task", "split"]) {
    const found = Map.groupBy(itemsWith({ [id]: "" }), (item) => model[id][item]);
    const values = [...new Set(model[id])].filter((value) => id === "task" || value !== "all");
    offer(id, values.map((value) => [value, value, found.get(value)?.length ?? 0]), 2);
  }
  const ungrouped = new Set(itemsWith({ group: "" }));
  offer("group", [...model.groups].map(([name, members]) => [name, name, members.filter((item) => ungrouped.has(item)).length]), 1);
  const disputes = DISAGREEMENTS.filter(([, , test]) => model.verdicts.some(test));
  offer("disagree", disputes.map(([disagree, text]) => [disagree, text, itemsWith({ disagree }).length]), 1);
  byId("search").value = view.search;
  byId("within").value = view.within;
  byId("arms").replaceChildren(...arms.map((arm) => armFilter(model, arm, counts.get(arm))));
  const others = Map.groupBy(model.arms.filter((arm) => !arms.includes(arm)), (arm) => arm.name);
  const options = [...others].flatMap(([name, kin]) => {
    const isAsked = (arm) => items.some((item) => arm.draws[0].verdicts[item] >= 0);
    const listed = kin.map((arm) => element("option", { value: arm.key, disabled: items.length > 0 && !isAsked(arm) }, arm.label));
    return kin.length > 3 ? element("optgroup", { label: name.replaceAll("_", " ") }, ...listed) : listed;
  });
  byId("add").replaceChildren(new Option("Show another arm…", ""), ...options);
  byId("add").hidden = !options.length;
  byId("clear").href = byId("nothing").querySelector("a").href = addressOf({ model: view.model });
  byId(focused)?.focus({ preventScroll: true });
}

function armFilter(model, arm, counts) {
  const wanted = view.arms.get(arm.key) ?? [];
  const without = new Map([...view.arms].filter(([key]) => key !== arm.key));
  const chips = OUTCOMES.filter((outcome) => counts.get(outcome) || wanted.includes(outcome)).map((outcome) => {
    const isOn = wanted.includes(outcome);
    const next = isOn ? wanted.filter((other) => other !== outcome) : [...wanted, outcome];
    const onclick = () => go({ arms: next.length || !arm.isMain ? new Map(view.arms).set(arm.key, next) : without });
    const id = `chip-${model.arms.indexOf(arm)}-${outcome}`;
    const count = element("small", {}, digits(counts.get(outcome) ?? 0));
    return element("button", { id, type: "button", className: outcome, ariaPressed: isOn, onclick }, `${outcome} `, count);
  });
  const drop = { type: "button", title: "Drop this filter", onclick: () => go({ arms: without }) };
  const heading = element("p", {}, arm.label, view.arms.has(arm.key) && element("button", drop, "×"));
  const about = { className: "arm", role: "group", ariaLabel: arm.label };
  return element("div", about, heading, element("div", { className: "chips" }, ...chips));
}

async function showCorrections() {
  readCorrections();
  for (const reply of document.querySelectorAll(".reply")) reply.paint();
  const { length } = corrections.size ? openCorrections(await loadAll()) : [];
  byId("corrections").hidden = !length;
  const kept = hasStorage ? "" : " This browser forgets them when the tab closes.";
  byId("corrected").textContent = `You corrected ${counted(length, "verdict")}.${kept}`;
}

// Observing anew reports at once, so cards keep coming until the end is out of sight.
const observer = new IntersectionObserver(
  (entries) => {
    const cards = entries.at(-1).isIntersecting ? nextCards() : [];
    byId("cards").append(...cards);
    if (cards.length) watchTheEnd();
  },
  { root: byId("explorer"), rootMargin: "600px" },
);
const watchTheEnd = () => (observer.disconnect(), observer.observe(byId("end")));

for (const id of ["task", "split", "group", "disagree", "within"]) {
  byId(id).onchange = () => go({ [id]: byId(id).value });
}
byId("model").onchange = async () => {
  // The same filters on another model, as far as it has what they name.
  const model = await load(byId("model").selectedIndex);
  const arms = new Map([...view.arms].filter(([key]) => model.arms.some((arm) => arm.key === key)));
  go({ model: model.name, arms, task: model.task.includes(view.task) ? view.task : "" });
};
byId("add").onchange = () => go({ arms: new Map(view.arms).set(byId("add").value, []) });
byId("search").oninput = () => {
  // A word is one step back, and not one for each letter.
  const address = addressOf({ ...view, search: byId("search").value });
  history[readView().search ? "replaceState" : "pushState"](null, "", address);
  show();
};
byId("save").onclick = async () => {
  const file = labelsFile(await loadAll());
  element("a", { href: URL.createObjectURL(file), download: "labels.csv" }).click();
};
byId("explorer").onsubmit = (event) => event.preventDefault();
byId("cards").onchange = showCorrections;
byId("viewer").onclick = () => byId("viewer").close();
byId("viewer").onclose = () => history.state === "photo" && history.back();
const isWide = matchMedia("(min-width: 52.01rem)");
(isWide.onchange = () => (byId("filters").open = isWide.matches))();
addEventListener("popstate", () => {
  if (history.state !== "photo") byId("viewer").close();
  else if (byId("viewer").querySelector("img").src) byId("viewer").showModal();
});
addEventListener("hashchange", show);
addEventListener("storage", showCorrections);
if (history.state === "photo") history.back(); // A reload has closed it.
showCorrections();
show();
setTimeout(load, 200, 0); // While the reader reads, so that the first link opens at once.
