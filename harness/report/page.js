// The example browser. Stored text reaches the page only as text nodes, never as markup.
const PAGE = 12;
const byId = (id) => document.getElementById(id);
const { outcomes, models, photos } = JSON.parse(byId("data").textContent);
let model, items, matches;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// With nothing to compare, the filter offers each condition's outcomes instead.
const comparisons = () => (model.pairs.length ? model.pairs : model.labels.map((_, at) => [at]));

function describe([task, image, photo, question, gold, replies]) {
  const transitions = comparisons().flatMap((cells, at) =>
    cells.every((cell) => replies[cell])
      ? [`${at}:${cells.map((cell) => outcomes[replies[cell][1]]).join(" → ")}`]
      : [],
  );
  const text = [question, gold, image, ...replies.map((reply) => reply?.[0])].join("\n");
  return { task, image, photo, question, gold, replies, transitions, text: text.toLowerCase() };
}

function chooseModel() {
  model = models[byId("model").value];
  items = model.items.map(describe);
  const tasks = [...new Set(items.map((item) => item.task))];
  byId("task").replaceChildren(new Option("all", ""), ...tasks.map((task) => new Option(task, task)));
  const seen = [...new Set(items.flatMap((item) => item.transitions))].sort();
  const groups = comparisons().map((cells, at) => {
    const options = seen.filter((key) => key.startsWith(`${at}:`));
    const group = element("optgroup", "", ...options.map((key) => new Option(key.split(":")[1], key)));
    return Object.assign(group, { label: cells.map((cell) => model.labels[cell]).join(" → ") });
  });
  byId("transition").replaceChildren(new Option("any", ""), ...groups);
}

function card({ task, image, photo, question, gold, replies }) {
  const boxes = replies.flatMap((reply, cell) => {
    if (!reply) return [];
    const outcome = outcomes[reply[1]];
    const label = element("small", "", model.labels[cell]);
    return [element("div", `reply ${outcome}`, label, reply[0].trim() || "(empty)", element("small", "", outcome))];
  });
  const about = [gold && `gold: ${gold}`, task, image].filter(Boolean).join(" · ");
  const body = [element("p", "question", question), element("p", "quiet", about), element("div", "replies", ...boxes)];
  const node = element("article", "card", element("div", "", ...body));
  if (Object.hasOwn(photos, photo)) {
    node.prepend(Object.assign(new Image(), { src: `data:image/webp;base64,${photos[photo]}`, alt: image }));
  }
  return node;
}

function showMore() {
  const cards = byId("cards");
  cards.append(...matches.slice(cards.children.length, cards.children.length + PAGE).map(card));
  byId("more").hidden = cards.children.length >= matches.length;
}

function filter() {
  const [task, transition, text] = ["task", "transition", "text"].map((id) => byId(id).value);
  const sought = text.trim().toLowerCase();
  matches = items.filter(
    (item) =>
      (!task || item.task === task) &&
      (!transition || item.transitions.includes(transition)) &&
      item.text.includes(sought),
  );
  const [found, held, total] = [matches.length, items.length, model.total].map((n) => n.toLocaleString("en"));
  const rest = held === total ? "" : ` The run has ${total}; the rest are in records.jsonl.`;
  byId("count").textContent = `Matching items: ${found} of ${held}.${rest}`;
  byId("cards").replaceChildren();
  showMore();
}

byId("model").append(...models.map(({ name }, at) => new Option(name, at)));
byId("model").addEventListener("input", chooseModel);
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
chooseModel();
filter();
