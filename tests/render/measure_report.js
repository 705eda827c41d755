// Measures the report in each frame, and leaves the results as JSON in an <output>.

const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const luminances = new Map();

function luminance(colour) {
  if (!luminances.has(colour)) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((share) => (share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4));
    luminances.set(colour, 0.2126 * red + 0.7152 * green + 0.0722 * blue);
  }
  return luminances.get(colour);
}

function backdrop(element) {
  const colour = getComputedStyle(element).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? backdrop(element.parentElement) : luminance(colour);
}

function contrast(element) {
  const style = getComputedStyle(element);
  const pair = [luminance(element.tagName === "text" ? style.fill : style.color), backdrop(element)];
  return { ratio: (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05), text: element.textContent };
}

function spills(element) {
  const own = element.getBoundingClientRect();
  const card = element.closest("section, header, footer, main").getBoundingClientRect();
  return !element.closest(".scroll") && (own.left < card.left - 1 || own.right > card.right + 1);
}

function measure(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const rows = () => all("#capability .heat th[scope=row]").filter((row) => row.checkVisibility());
  const folded = rows().length;
  all("summary").forEach((summary) => summary.click());
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const texts = all("body :not(title)").filter((element) => hasText(element) && element.checkVisibility());
  const names = all(".frontier .name").filter((name) => name.getBoundingClientRect().width);
  const boxes = names.map((name) => name.getBoundingClientRect());
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return {
    width: page.documentElement.scrollWidth,
    spilled: texts.filter(spills).map((element) => element.textContent),
    smallestText: Math.min(...new Set(texts.map((element) => parseFloat(getComputedStyle(element).fontSize)))),
    leastContrast: texts.map(contrast).reduce((a, b) => (a.ratio <= b.ratio ? a : b)),
    foreign: all("script, img, link, iframe").length + page.defaultView.performance.getEntriesByType("resource").length,
    background: backdrop(page.body),
    shades: all(".ramp").slice(0, 1).flatMap((ramp) => [...ramp.children].map(backdrop)),
    holes: all(".hole").map((hole) => getComputedStyle(hole).backgroundImage),
    firstVerdictEnds: page.querySelector(".verdicts li, .lead").getBoundingClientRect().bottom,
    cutOff: all(".heat, .stacks").filter((table) => table.parentElement.scrollWidth > table.parentElement.clientWidth).length,
    tileNames: all("#capability .heat td[data-of]").map((tile) => getComputedStyle(tile, "::before").content),
    plotted: { names: names.length, overlaps: boxes.filter((a) => boxes.some((b) => overlap(a, b))).length },
    rows: { folded, unfolded: rows().length },
    labels: all("#capability .heat th").map((heading) => heading.textContent),
  };
}

addEventListener("load", () => {
  const output = document.createElement("output");
  output.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map((frame) => measure(frame.contentDocument)));
  document.body.replaceChildren(output);
});
