"use strict";

const ballot = JSON.parse(document.getElementById("ballot").textContent);
const total = ballot.questions.length;
const storageKey = `gvss-review-${ballot.id}`;
const KEYS = { arrowleft: "a", a: "a", 1: "a", arrowright: "b", b: "b", 2: "b", arrowdown: "tie", t: "tie", 0: "tie" };
const byId = (id) => document.getElementById(id);

let votes = [];
let place = 0;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    byId("forgetful").hidden = false;
  }
}

function resume() {
  withStorage((storage) => { votes = JSON.parse(storage.getItem(storageKey)) ?? []; });
  show(votes.length);
}

function keep() {
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(votes)));
  byId("saved").textContent = "";
}

function picture(side, label) {
  if (!side.source) return side.failed ? "The model made no image." : "This image is missing.";
  const image = Object.assign(new Image(), { alt: `Image ${label}`, src: side.source });
  image.addEventListener("error", () => image.replaceWith(picture({})));
  return image;
}

function show(next) {
  place = next;
  const question = ballot.questions[place];
  byId("voting").hidden = !question;
  byId("finished").hidden = Boolean(question);
  byId("place").textContent = question ? `${place + 1} of ${total}` : `${total} of ${total} done`;
  byId("progress").value = votes.length / total;
  byId("back").disabled = place === 0;
  byId("save").disabled = votes.length === 0;
  if (!question) return;
  byId("prompt").textContent = question.prompt;
  document.querySelectorAll(".frame").forEach((frame, side) => {
    frame.replaceChildren(picture(question.sides[side], "AB"[side]));
  });
  for (const choice of document.querySelectorAll("[data-vote]")) {
    choice.classList.toggle("chosen", choice.dataset.vote === votes[place]);
  }
}

function vote(winner) {
  if (place === total) return;
  votes[place] = winner;
  keep();
  show(place + 1);
}

function back() {
  if (place > 0) show(place - 1);
}

// A spreadsheet would run some text as a formula. gvss takes the apostrophe off again.
function csvCell(value) {
  const text = value ?? "";
  const guard = ballot.formulaStarts.includes(text.replace(/^'+/, "")[0]) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

function save() {
  const rows = JSON.parse(atob(ballot.sealedRows));
  const winners = votes.map((winner) => ballot.sideNames[winner] ?? winner);
  const lines = winners.map((winner, index) => Object.values({ ...rows[index], winner }).map(csvCell));
  const text = [Object.keys(rows[0]), ...lines].map((line) => `${line.join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: ballot.fileName }).click();
  byId("saved").textContent = `Look for ${ballot.fileName} among your downloads.`;
}

function restart() {
  if (!confirm("Clear every vote from this browser? Save them first if you need them.")) return;
  votes = [];
  keep();
  show(0);
}

for (const choice of document.querySelectorAll("[data-vote]")) {
  // The second click of a double click would be a vote on images that nobody has seen.
  choice.addEventListener("click", (event) => event.detail > 1 || vote(choice.dataset.vote));
}
byId("back").addEventListener("click", back);
byId("save").addEventListener("click", save);
byId("save-all").addEventListener("click", save);
byId("restart").addEventListener("click", restart);
addEventListener("keydown", (event) => {
  const winner = KEYS[event.key.toLowerCase()];
  if (event.ctrlKey || event.metaKey || event.altKey || !(winner || event.key === "Backspace")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (winner) vote(winner);
  else back();
});
// With the page open twice, neither copy may overwrite the other's votes.
addEventListener("storage", (event) => event.key === storageKey && resume());
resume();
