
const AT_A_TIME = 24, SHORT_PROMPT = 160;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const currentView = () => data.views[byId("metric").value];
const changeOf = ({ scores: [old, now] }) => (old === null || now === null ? null : now - old);
let matching = [];

function promptText(text) {
  const shown = element("p", { className: "text", dir: "auto" }, text);
  if (text.length <= SHORT_PROMPT) return shown;
  const unfold = () => Object.assign(shown, { textContent: text, tabIndex: -1 }).focus();
  shown.replaceChildren(
    `${[...text].slice(0, SHORT_PROMPT - 20).join("")}…`,
    element("button", { type: "button", className: "link", onclick: unfold }, "Read all"),
  );
  return shown;
}

function card(prompt) {
  const view = currentView(), text = prompt.text ?? prompt.id, change = changeOf(prompt);
  const score = (value) => (value === null ? "no score" : view.isVotes ? `${Math.round(100 * value)}% of the vote` : value.toFixed(3));
  const sides = prompt.pictures.map((key, side) => {
    const { link, absence } = data.pictures[key];
    const cause = absence ?? (link ? "the link does not lead to it" : "it did not fit in this page, and has no file to link to");
    return { label: view.models[side], source: data.embedded[key] ?? link, absence: `No picture: ${cause}.` };
  });
  const figures = view.models.map((model, side) => {
    const name = data.pictures[prompt.pictures[side]]?.name;
    const caption = element("figcaption", {}, element("span", {}, model), element("b", {}, score(prompt.scores[side])));
    if (name) caption.append(element("small", { title: name }, name));
    return element("figure", {}, ...(sides.length ? [pictureButton(text, sides, side)] : []), caption);
  });
  const outcome = !change ? "" : view.isVotes ? (change > 0 ? "Won" : "Lost") : `${change > 0 ? "+" : ""}${change.toFixed(3)}`;
  const about = (text === prompt.id ? "" : ` · id ${prompt.id}`) + (view.hasCells ? ` · cell ${prompt.cell}` : "");
  const tone = change > 0 ? "good" : change < 0 ? "bad" : "faint";
  return element(
    "li", {}, promptText(text),
    element("p", { className: "note" }, element("b", { className: tone }, outcome || (change === null ? "Unknown" : "No change")), about),
    element("div", { className: "sides" }, ...figures),
  );
}

function showMore() {
  const shown = byId("prompts").children.length;
  byId("prompts").append(...matching.slice(shown, shown + AT_A_TIME).map(card));
  byId("more").hidden = shown + AT_A_TIME >= matching.length;
}

function limitsOf(view) {
  const pictures = [...new Set(view.prompts.flatMap((prompt) => prompt.pictures))];
  const beyond = pictures.filter((key) => !data.embedded[key] && !data.pictures[key].absence && !/^https?:/i.test(data.pictures[key].link));
  const linked = beyond.filter((key) => data.pictures[key].link).length;
  return [
    view.total > view.prompts.length && `Of ${counted(view.total, "prompt")}, this page lists the ${view.prompts.length.toLocaleString("en")} that changed most in their cells and slices.`,
    beyond.length && `To stay within 20 MB, this page holds ${(pictures.length - beyond.length).toLocaleString("en")} of the ${counted(pictures.length, "picture")}, those that changed most.`,
    linked && "It links to the other image files, which show only while the page keeps its place beside them.",
    !pictures.length && "To see the pictures here, log each one's path or URL in the field “image”.",
  ].filter(Boolean).join(" ");
}

function showPrompts() {
  const view = currentView(), part = Number(byId("part").value), order = Number(byId("order").value);
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const inPart = view.prompts.filter((prompt) => prompt.parts.includes(part));
  const rank = (prompt) => (changeOf(prompt) === null ? Infinity : order * Number(changeOf(prompt).toFixed(9)));
  matching = inPart
    .filter((prompt) => words.every((word) => `${prompt.text ?? ""} ${prompt.id}`.toLowerCase().includes(word)))
    .sort((one, other) => rank(one) - rank(other) || 0);
  const [worse, better] = [-1, 1].map((sign) => matching.filter((prompt) => Math.sign(changeOf(prompt)) === sign).length);
  const { meaning } = view.parts[part], found = matching.length < inPart.length ? `${matching.length} of ` : "";
  byId("count").textContent = `${found}${counted(inPart.length, "prompt")}${meaning ? ` that ${meaning}` : ""}: ${worse} got worse, and ${better} got better.`;
  byId("limits").textContent = limitsOf(view);
  byId("prompts").replaceChildren();
  showMore();
}

// With no part named, it opens on one that failed.
function showView(place, part = Math.max(0, data.views[place].parts.findIndex(({ kind, isWorse }) => isWorse && kind !== "overall"))) {
  byId("metric").value = place;
  byId("part").replaceChildren(...currentView().parts.map(({ name, kind, status }, index) => (
    new Option(`${kind === "overall" ? "All prompts" : `${name} (${kind})`}: ${status}`, index)
  )));
  byId("part").value = part;
  showPrompts();
}

// A row of the tables above leads to its prompts.
function linkRow(cell) {
  const metric = cell.parentElement.querySelector("[data-heading=Metric]")?.textContent;
  const kinds = ["overall", cell.dataset.heading.toLowerCase()], name = cell.textContent.replace(/ \(!\)$/, "");
  const view = data.views.findIndex((one) => (metric ?? one.metric) === one.metric);
  const part = data.views[view]?.parts.findIndex((one) => one.name === name && kinds.includes(one.kind)) ?? -1;
  if (part < 0) return;
  function browse() {
    byId("search").value = "";
    showView(view, part);
    byId("part").focus({ preventScroll: true });
    byId("gallery").scrollIntoView();
  }
  cell.replaceChildren(element("button", { type: "button", className: "link", onclick: browse }, cell.textContent));
}

if (data.views.length) {
  byId("metric").append(...data.views.map((view, place) => new Option(view.title, place)));
  byId("metric").parentElement.hidden = data.views.length === 1;
  byId("metric").onchange = () => showView(byId("metric").value);
  byId("part").onchange = byId("order").onchange = byId("search").oninput = showPrompts;
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = showMore;
  if (data.isOnePair) document.querySelectorAll("[data-heading=Cell], [data-heading=Slice]").forEach(linkRow);
  showView(0);
}
