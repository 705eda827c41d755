"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey);

// Shows one of a prompt's pictures over the whole window. A flip keeps the place and the zoom.
const viewer = (() => {
  const dialog = byId("viewer"), stage = byId("stage");
  const ZOOM_STEP = 1.5, MOST_ZOOM = 8;
  const fingers = new Map();
  let sides = [], images = [], current = 0;
  // A zoom of 1 shows the largest picture at its full size. `centre` is in shares of a picture's width and height.
  let zoom = 1, centre = { x: 0.5, y: 0.5 }, placed = "";

  // A smaller picture is enlarged to match, so that both show the same part.
  function fullSize(image) {
    const longest = (one) => (one ? Math.max(one.naturalWidth, one.naturalHeight) : 0);
    const scale = Math.max(...images.map(longest)) / longest(image);
    return { width: image.naturalWidth * scale, height: image.naturalHeight * scale };
  }

  function fittingZoom() {
    const sizes = images.filter(Boolean).map(fullSize);
    return Math.min(...sizes.flatMap(({ width, height }) => [stage.offsetWidth / width, stage.offsetHeight / height]));
  }

  const scrolled = () => `${stage.scrollLeft},${stage.scrollTop}`;

  function shareAt(x, y) {
    const box = stage.firstChild.getBoundingClientRect();
    return { x: (x - box.left) / box.width, y: (y - box.top) / box.height };
  }

  function middle() {
    const box = stage.getBoundingClientRect();
    return { x: box.left + stage.clientWidth / 2, y: box.top + stage.clientHeight / 2 };
  }

  // A picture of another shape may stop short of the centre. That must not move it, so only the reader's scrolling does.
  function noteScrolling() {
    if (scrolled() !== placed) centre = shareAt(middle().x, middle().y);
  }

  function draw() {
    const image = images[current];
    stage.replaceChildren(image ?? element("p", {}, sides[current].absence));
    if (image) {
      const { width, height } = fullSize(image);
      Object.assign(image.style, { width: `${Math.floor(width * zoom)}px`, height: `${Math.floor(height * zoom)}px` });
      stage.classList.toggle("magnified", width * zoom >= 3 * image.naturalWidth);
      stage.scrollTo(centre.x * width * zoom - stage.clientWidth / 2, centre.y * height * zoom - stage.clientHeight / 2);
    }
    placed = scrolled();
    byId("zoom-fit").textContent = `${Math.round(100 * zoom)}%`;
    [...byId("viewer-sides").children].forEach((button, side) => button.setAttribute("aria-pressed", side === current));
  }

  function flip(side = (current + 1) % sides.length) {
    noteScrolling();
    current = side;
    draw();
  }

  // What is at `point` stays there.
  function zoomTo(wanted, point = middle()) {
    if (!images[current]) return;
    const share = shareAt(point.x, point.y), { width, height } = fullSize(images[current]), to = middle();
    zoom = Math.max(Math.min(wanted, Math.max(MOST_ZOOM, fittingZoom())), Math.min(1, fittingZoom()));
    centre = { x: share.x + (to.x - point.x) / (width * zoom), y: share.y + (to.y - point.y) / (height * zoom) };
    draw();
  }

  const toggleFit = (point) => zoomTo(Math.abs(zoom - fittingZoom()) < 0.001 ? 1 : fittingZoom(), point);

  async function loaded(side) {
    const image = element("img", { alt: `Picture ${side.label}` });
    if (side.source) image.src = side.source;
    return image.decode().then(() => image, () => null);
  }

  async function open(prompt, shown, first, at) {
    [images, sides, current, centre] = [await Promise.all(shown.map(loaded)), shown, first, at];
    const buttons = sides.map(({ label }, side) => element("button", { type: "button", onclick: () => flip(side) }, label));
    byId("viewer-sides").replaceChildren(...(sides.length > 1 ? buttons : []));
    byId("viewer-prompt").textContent = prompt;
    fingers.clear();
    if (!dialog.open) dialog.showModal();
    byId("viewer-prompt").scrollTop = 0;
    zoom = Math.max(1, Math.min(fittingZoom(), MOST_ZOOM));
    draw();
    stage.focus();
  }

  // One finger or the mouse drags the picture, and two fingers zoom it.
  stage.addEventListener("pointerdown", (event) => {
    if (event.offsetX > stage.clientWidth || event.offsetY > stage.clientHeight || event.button) return;
    fingers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    stage.setPointerCapture(event.pointerId);
  });
  stage.addEventListener("pointermove", (event) => {
    const from = fingers.get(event.pointerId), to = { x: event.clientX, y: event.clientY };
    if (!from) return;
    const other = [...fingers.values()].find((finger) => finger !== from);
    const apart = (one) => Math.hypot(one.x - other.x, one.y - other.y) || 1;
    if (other) zoomTo((zoom * apart(to)) / apart(from), other);
    else stage.scrollBy(from.x - to.x, from.y - to.y);
    fingers.set(event.pointerId, to);
  });
  stage.addEventListener("lostpointercapture", (event) => fingers.delete(event.pointerId));
  stage.addEventListener("dblclick", (event) => toggleFit({ x: event.clientX, y: event.clientY }));
  stage.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomTo(zoom * Math.exp(-event.deltaY / 200), { x: event.clientX, y: event.clientY });
  }, { passive: false });

  const actions = {
    "viewer-close": () => dialog.close(),
    "zoom-in": () => zoomTo(zoom * ZOOM_STEP),
    "zoom-out": () => zoomTo(zoom / ZOOM_STEP),
    "zoom-fit": () => toggleFit(),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  const keys = {
    " ": () => flip(), a: () => flip(0), b: () => flip(sides.length - 1), z: actions["viewer-close"],
    "+": actions["zoom-in"], "=": actions["zoom-in"], "-": actions["zoom-out"], f: actions["zoom-fit"],
  };
  // After a click, the arrow keys and the space bar are for the picture again.
  dialog.addEventListener("click", (event) => event.detail && event.target.closest("button") && stage.focus());
  dialog.addEventListener("keydown", (event) => {
    // No key reaches the page behind, where it could vote.
    event.stopPropagation();
    const action = keys[event.key.toLowerCase()];
    if (!action || !isShortcut(event) || (event.key === " " && event.target.matches("button"))) return;
    event.preventDefault();
    action();
  });
  addEventListener("resize", () => dialog.open && draw());
  return { open, get isOpen() { return dialog.open; } };
})();

// A picture that opens in the viewer at the spot that was tapped. Each side has a label, a source and an absence.
function pictureButton(prompt, sides, side, onMissing = () => {}) {
  const { label, source, absence } = sides[side];
  const button = element("button", { type: "button", className: "picture" });
  const showAbsence = () => Object.assign(button, { disabled: true, textContent: absence, ariaLabel: null });
  if (!source) return showAbsence();
  const image = element("img", { alt: "", src: source, onerror: () => { showAbsence(); onMissing(); } });
  image.onload = () => button.classList.toggle("tall", image.naturalHeight > 1.3 * image.naturalWidth);
  button.ariaLabel = `Enlarge picture ${label}`;
  button.append(image);
  button.onclick = (event) => {
    const box = image.getBoundingClientRect();
    const scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    const share = (offset, length) => (event.detail ? 0.5 + offset / (length * scale) : 0.5);
    viewer.open(prompt, sides, side, {
      x: share(event.clientX - box.left - box.width / 2, image.naturalWidth),
      y: share(event.clientY - box.top - box.height / 2, image.naturalHeight),
    });
  };
  return button;
}
