
const isVote = data.kind === "votes";
const total = data.questions.length;
const choices = [...document.querySelectorAll("[data-key]")];
const OTHER_KEYS = isVote ? { 1: "a", 2: "b", 0: "t" } : {};
const OTHER_SIDE = { left: "right", right: "left" };

// As gvss compares voters' names.
const folded = (name) => name.normalize("NFKC").toLowerCase().trim();
let person = "";
let place = 0;
// By each person and question. It is all there is where the browser keeps nothing.
const remembered = new Map();

const storageKey = (question) => `gvss-${data.kind}:${folded(person)}:${question.key}`;
const turned = (question, value) => (question.isTurned && OTHER_SIDE[value]) || value;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    byId("forgetful").hidden = false;
  }
}

// Each answer is stored alone, so two copies of a page cannot overwrite each other's.
function answerTo(question) {
  const key = storageKey(question);
  const [value, time] = JSON.parse(remembered.get(key) ?? withStorage((storage) => storage.getItem(key)) ?? "[]");
  return choices.some((choice) => choice.value === value) ? { value: turned(question, value), time } : null;
}

function answer(value) {
  const question = data.questions[place], key = storageKey(question);
  remembered.set(key, JSON.stringify([turned(question, value), new Date().toISOString()]));
  withStorage((storage) => {
    storage.setItem(key, remembered.get(key));
    remembered.delete(key);
  });
  show(place + 1);
}

const firstOpen = () => [...data.questions.map(answerTo), null].indexOf(null);

function showQuestion(question) {
  const sides = question.sides.map(({ source, failed }, side) => ({
    label: isVote ? "AB"[side] : "",
    source,
    absence: failed ? "The model made no image." : "This image is missing.",
  }));
  function onlySkipping() {
    if (data.questions[place] !== question) return;
    for (const choice of choices) choice.disabled = choice.id !== "skip";
    byId("hint").textContent = "A picture is missing, so skip this one.";
  }
  byId("hint").textContent = question.hint;
  byId("pictures").replaceChildren(...sides.map((_, side) => pictureButton(question.prompt, sides, side, onlySkipping)));
  if (question.sides.some((side) => !side.source && !side.failed)) onlySkipping();
  const prompt = byId("prompt");
  prompt.textContent = question.prompt;
  prompt.classList.toggle("long", question.prompt.length > 120);
  prompt.scrollTop = 0;
  // The up and down keys then scroll it, and the space bar cannot press a button again.
  prompt.focus();
}

function show(next) {
  place = next;
  const question = data.questions[place], answers = data.questions.map(answerTo);
  const left = answers.filter((one) => !one).length;
  for (const part of document.querySelectorAll("header, nav")) part.hidden = false;
  byId("welcome").hidden = byId("saved").hidden = true;
  byId("asking").hidden = !question;
  byId("finished").hidden = Boolean(question);
  byId("place").textContent = question ? `${place + 1} of ${total}` : `${total - left} of ${total} done`;
  byId("progress").value = 1 - left / total;
  byId("back").disabled = place === 0;
  byId("next").disabled = !question;
  byId("save").disabled = byId("save-all").disabled = left === total;
  byId("summary").textContent = left ? `${left} of the ${total} ${left === 1 ? "has" : "have"} no answer yet.` : "That was the last one.";
  byId("to-open").hidden = !left;
  for (const choice of choices) {
    choice.disabled = !question;
    choice.setAttribute("aria-pressed", choice.value === answers[place]?.value);
  }
  if (question) showQuestion(question);
  else byId("finished").focus();
}

// Each row whose last question has an answer. A skipped picture gives no label, and a skipped vote says so.
function answeredRows() {
  const answers = new Map(data.questions.map((question) => [question.key, answerTo(question)]));
  const isKept = (key) => answers.get(key) && (isVote || answers.get(key).value !== "skip");
  return JSON.parse(atob(data.sealedRows)).filter(({ asks }) => isKept(asks.at(-1)[1])).map(({ row, asks }) => {
    const given = Object.fromEntries(asks.filter(([, key]) => isKept(key)).map(([column, key]) => [column, answers.get(key).value]));
    if (isVote) return { ...row, ...given, voter: person, voted_at: answers.get(asks[0][1]).time };
    // A file that is saved again repeats these ids, so its labels are ingested once.
    return { ...row, ...given, id: [row.id, folded(person), ...Object.values(given)].join(":"), labeller: folded(person) };
  });
}

// A spreadsheet would run some text as a formula. gvss takes the apostrophe off again.
function csvCell(value) {
  const text = value ?? "";
  const guard = data.formulaStarts.includes(text.replace(/^'+/, "")[0]) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

function save() {
  const rows = answeredRows();
  byId("saved").hidden = false;
  if (!rows.length) {
    byId("saved").textContent = "Every answer so far is a skip, so there is nothing to save.";
    return;
  }
  const lines = isVote
    ? [Object.keys(rows[0]), ...rows.map((row) => Object.values(row).map(csvCell))].map((line) => `${line.join(",")}\r\n`)
    : rows.map((row) => `${JSON.stringify(row)}\n`);
  const name = folded(person).replace(/[^\p{L}\p{M}\p{N}]+/gu, "-");
  const download = `${data.kind}-${data.review}-${name}${data.part ? `-part-${data.part}` : ""}.${isVote ? "csv" : "jsonl"}`;
  element("a", { href: URL.createObjectURL(new Blob(lines, { type: "application/octet-stream" })), download }).click();
  const count = data.questions.filter(answerTo).length;
  byId("saved").textContent = `Saved ${count} of ${total} answers as ${download}. Look for it among your downloads.`;
}

function askForName() {
  for (const part of document.querySelectorAll("header, nav, main, #saved")) part.hidden = true;
  byId("welcome").hidden = false;
  byId("welcome").reset();
  byId("name").focus();
}

byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!/[\p{L}\p{N}]/u.test(byId("name").value)) return askForName();
  byId("person").textContent = person = byId("name").value.trim();
  show(firstOpen());
});
// The second click of a double click would answer for pictures that nobody has seen.
for (const choice of choices) choice.onclick = (event) => event.detail > 1 || answer(choice.value);
byId("person").onclick = askForName;
byId("back").onclick = () => show(place - 1);
byId("next").onclick = () => show(place + 1);
byId("to-open").onclick = () => show(firstOpen());
byId("save").onclick = byId("save-all").onclick = save;
addEventListener("keydown", (event) => {
  if (!byId("welcome").hidden || viewer.isOpen || !isShortcut(event)) return;
  const key = OTHER_KEYS[event.key] ?? event.key.toLowerCase();
  const enlarge = document.querySelector("#asking:not([hidden]) .picture:enabled");
  const others = { arrowleft: byId("back"), backspace: byId("back"), arrowright: byId("next"), z: enlarge };
  const button = choices.find((choice) => choice.dataset.key === key) ?? others[key];
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});
