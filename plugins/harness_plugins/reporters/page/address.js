// The explorer's view is its address, so that Back works and a view can be sent to a colleague:
//   #replies?task=gqa&split=test&arm=short/unsteered:correct&arm=cautious/unsteered:abstained
const FIELDS = ["model", "task", "split", "group", "without", "changed", "disagree", "search", "within"];

/** The view that the address names, or null for the report. `arms` maps a key to its outcomes. */
function readView() {
  const [, query] = location.hash.match(/^#replies(?:\?(.*))?$/) ?? [];
  if (query === undefined && location.hash !== "#replies") return null;
  const given = new URLSearchParams(query);
  const arms = given.getAll("arm").map((arm) => {
    const [, key, outcomes] = arm.match(/^(.*):([a-z,]*)$/s) ?? [, arm, ""];
    return [key, outcomes.split(",").filter(Boolean)];
  });
  for (const name of ["split", "group"]) given.delete(name, "all");
  const fields = FIELDS.map((name) => [name, given.get(name) ?? ""]);
  return { ...Object.fromEntries(fields), arms: new Map(arms) };
}

function addressOf(view) {
  const query = new URLSearchParams([
    ...FIELDS.filter((name) => view[name]).map((name) => [name, view[name]]),
    ...[...(view.arms ?? [])].map(([key, outcomes]) => ["arm", `${key}:${outcomes}`]),
  ]);
  const readable = String(query).replace(/%2F|%3A|%2C/g, decodeURIComponent);
  return readable ? `#replies?${readable}` : "#replies";
}
