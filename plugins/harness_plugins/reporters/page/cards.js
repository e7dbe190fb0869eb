// One question with its photo and replies. Stored text enters the page only as text nodes.
const byId = (id) => document.getElementById(id);
const digits = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const LONG_REPLY = 160;
let photos;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function marked(text, search) {
  const parts = document.createDocumentFragment();
  let from = 0;
  for (const found of search.trim() ? text.matchAll(patternOf(search, "g")) : []) {
    parts.append(text.slice(from, found.index), element("mark", {}, found[0]));
    from = found.index + found[0].length;
  }
  parts.append(text.slice(from));
  return parts;
}

function card(model, item, view, arms) {
  const { id, image, question, messages, answers, choices, groups } = model.items;
  const line = (className, text, within) =>
    text && element("p", { className }, marked(text, view.within === within ? view.search : ""));
  const lettered = (choices?.[item] ?? []).map((text, at) => `${String.fromCharCode(65 + at)}. ${text}`);
  const gold = [...Map.groupBy(answers[item], String)]
    .sort(([, one], [, other]) => other.length - one.length)
    .map(([answer, { length }]) => (length > 1 ? `${answer} ×${length}` : answer));
  const about = [model.task[item], id[item], image[item], model.split[item].replace(/^all$/, "")];
  about.push(...Object.entries(groups?.[item] ?? {}).map(([name, value]) => `${name}=${value}`));
  const sides = arms.map((arm) => side(model, item, view, arm)).filter(Boolean);
  const isLong = arms.some((arm) => model.texts[arm.draws[0].texts[item]]?.length > LONG_REPLY);
  const turns = messages[item].slice(0, -1).map(({ role, parts }) =>
    line("turn", `${role}: ${parts.map((part) => (part.trim ? part : `[photo ${part + 1}]`)).join(" ")}`, "question"),
  );
  const body = [
    ...turns,
    line("question", question[item], "question"),
    line("choices", lettered.join("\n"), "question"),
    line("gold", gold.join(" · "), "gold"),
    line("quiet", about.filter(Boolean).join(" · "), "name"),
    element("div", { className: isLong ? "sides long" : "sides" }, ...sides),
  ];
  const shown = photosOf(model, item).map((webp) => picture(webp, image[item], question[item]));
  const album = shown.some(Boolean) && element("div", { className: "photos" }, ...shown);
  return element("article", { className: "card" }, album, element("div", {}, ...body));
}

/** Each in base64 WebP; empty for a photo that did not fit, and undefined where the run has no photos. */
function photosOf(model, item) {
  photos ??= JSON.parse(byId("photos").textContent);
  const positions = (model.items.photos[item] ?? []).map((key) => photos.positions[`${model.task[item]}\n${key}`]);
  return positions.map((position) => (position === -1 ? "" : photos.files[position]));
}

function picture(webp, name, question) {
  if (webp === "") return element("p", { className: "photo quiet" }, "The page had no room for this photo.");
  if (!webp) return null;
  const src = `data:image/webp;base64,${webp}`;
  const onclick = () => {
    Object.assign(byId("viewer").querySelector("img"), { src, alt: name });
    byId("viewer").querySelector("p").textContent = question;
    history.pushState("photo", ""); // So that Back closes it, and leaves the list as it is.
    byId("viewer").showModal();
  };
  return element("button", { className: "photo", title: "Enlarge", onclick }, element("img", { src, alt: name }));
}

/** An arm's reply. Of several draws, those that replied alike stand together. */
function side(model, item, view, arm) {
  const asked = arm.draws.filter((draw) => draw.verdicts[item] >= 0);
  const alike = [...Map.groupBy(asked, (draw) => `${draw.texts[item]} ${draw.verdicts[item]}`).values()];
  const replies = alike
    .sort((one, other) => other.length - one.length)
    .map(([draw, ...others], at) => {
      const draws = arm.draws.length > 1 && `${others.length + 1} of ${asked.length} draws`;
      const label = [!at && arm.label, draws].filter(Boolean).join(": ");
      return reply(model, item, view, arm, draw, label);
    });
  const className = view.arms.has(arm.key) ? "side chosen" : "side";
  return asked.length > 0 && element("div", { className }, ...replies);
}

function reply(model, item, view, arm, draw, label) {
  const [text, verdict] = [model.texts[draw.texts[item]] ?? "", model.verdicts[draw.verdicts[item]]];
  const row = rowOf(model, item, arm, draw);
  const answers = model.items.answers[item].length ? ["correct", "incorrect"] : ["answered"];
  const allowed = new Set([...answers, "abstained", "invalid", verdict.outcome]);
  const about = { title: "Correct this verdict", ariaLabel: `Verdict of ${arm.label}` };
  const choice = element("select", about, ...[...allowed].map((outcome) => new Option(outcome)));
  const remark = element("p", { className: "quiet" });
  const isSearched = !view.within && isLookedAt(view, arm, verdict);
  const words = element("p", { className: "text" }, text && marked(text, isSearched ? view.search : ""));
  const box = element("div", {}, element("header", {}, element("span", {}, label), choice), words, remark);
  choice.disabled = verdict.outcome === "failed";
  box.paint = () => {
    choice.value = (!choice.disabled && corrections.get(keyOf(row))?.[1]) || verdict.outcome;
    const isCorrected = choice.value !== verdict.outcome;
    box.className = `reply ${choice.value}${isCorrected ? " corrected" : ""}`;
    remark.textContent = [isCorrected && `the report has ${verdict.outcome}`, ...remarks(verdict)]
      .filter(Boolean)
      .join(" · ");
  };
  choice.onchange = () => correct(row, choice.value, verdict);
  box.paint();
  return box;
}

/** Who said otherwise, and what else bears on the verdict. */
function remarks(verdict) {
  const { outcome, label, detector_outcome, judge_outcome, paper_rule, truncated, failure } = verdict;
  return [
    label && "labelled",
    differ(judge_outcome, outcome) && `the judge says ${judge_outcome}`,
    differ(detector_outcome, outcome) && `the detector says ${detector_outcome}`,
    ruleDiffers(verdict) && `the paper’s rule says ${paper_rule ? "abstained" : "not abstained"}`,
    truncated && "cut off at the token limit",
    failure,
  ];
}
