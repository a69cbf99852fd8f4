// Makes the page's elements. Records' data is in them, so all text goes in as text nodes, never as markup.

/**
 * @import {Problem} from "./report.js"
 * @typedef {Node | string} Content
 */

export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
export const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(numbers: number[]) => number} */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(seconds: number) => string} */
export const duration = (seconds) => {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
};

/** @type {(tag: string, className: string, ...content: Content[]) => HTMLElement} */
export const element = (tag, className, ...content) => {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
};

/** @type {(mood: string, text: string) => HTMLElement} */
export const pill = (mood, text) => element("span", `pill ${mood}`, text);

/** @type {(instant: string) => HTMLElement} */
export const time = (instant) => {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  const made = element("time", "", isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv"));
  made.title = instant;
  return made;
};

/** @type {(problem: Pick<Problem, "text" | "help">) => HTMLElement} */
export const problem = ({ text, help }) =>
  element("div", "problem", element("p", "", text), help && element("pre", "", `Fix: ${help}`));

/**
 * @typedef {object} Column
 * @property {Content} heading
 * @property {string} [className] "number" aligns it to the right, and "wide" leaves it out on a phone.
 */

/** @type {(columns: Column[], rows: Content[][], ifEmpty: string) => HTMLElement} */
export const table = (columns, rows, ifEmpty) => {
  if (rows.length === 0) return element("p", "empty", ifEmpty);
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, at) => element(tag, columns[at]?.className ?? "", cell)));
  const head = element("thead", "", row("th", columns.map((column) => column.heading)));
  return element("table", "", head, element("tbody", "", ...rows.map((cells) => row("td", cells))));
};

/**
 * The latest value is at the right edge, and the line has a gap where one is not known. `top` is the value at the
 * upper edge.
 * @type {(kind: string, values: (number | null)[], samples: number, top: number) => HTMLElement}
 */
export const chart = (kind, values, samples, top) => {
  const peak = Math.max(0, ...values.map((value) => value ?? 0));
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const [at, value] of values.entries()) {
    if (value === null) {
      runs.push([]);
      continue;
    }
    const x = samples - values.length + at;
    const y = 98 - Math.round((92 * value) / (top || 1));
    runs.at(-1)?.push([x, y]);
  }
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const label = `${kind} over time, at most ${rough.format(peak)}`;
  const viewBox = `0 0 ${samples - 1} 100`;
  const attributes = { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label };
  for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
  for (const run of runs.filter((points) => points.length > 0)) {
    const line = `M${run.join("L")}`;
    for (const [name, shape] of Object.entries({ area: `${line}V100H${run[0]?.[0]}Z`, line })) {
      const path = svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "path"));
      path.classList.add(name);
      path.setAttribute("d", shape);
    }
  }
  return element("div", `chart ${kind}`, svg, element("small", "", peak > 0 ? `max ${rough.format(peak)}` : ""));
};
