// Draws /status.json. Records' data is in it, so all text goes into the page as text nodes, never as markup.

/**
 * @typedef {{text: string, help: string}} Problem
 * @typedef {{name: string, records: number, dropped: number, dead_letters: number, lag: number | null,
 *   paused: Problem | null, rates: number[], lags: (number | null)[]}} Topic
 * @typedef {{name: string, generation: string, since: string, records: number, seconds: number}} ChainPlugin
 * @typedef {{time: string, outcome: string, account: Problem}} Swap
 * @typedef {{topic: string, stage: string, mixed: boolean, count: number, time: string, position: string,
 *   problem: Problem}} Cause
 * @typedef {{version: string, started: string, unhealthy: string[], rows: number,
 *   outages: {server: string, problem: Problem}[], samples: number, sample_seconds: number, topics: Topic[],
 *   generation: string, plugins: ChainPlugin[], swaps: Swap[], causes: Cause[]}} Report
 * @typedef {Node | string} Content
 */

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10000;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(tag: string, className: string, ...content: Content[]) => HTMLElement} */
const element = (tag, className, ...content) => {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
};

/** @type {(numbers: number[]) => number} */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(mood: string, text: string) => HTMLElement} */
const pill = (mood, text) => element("span", `pill ${mood}`, text);

/** @type {(instant: string) => HTMLElement} */
const time = (instant) => {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  const made = element("time", "", isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv"));
  made.title = instant;
  return made;
};

/** @type {(problem: Problem) => HTMLElement} */
const problem = ({ text, help }) =>
  element("div", "problem", element("p", "", text), help && element("pre", "", `Fix: ${help}`));

/**
 * A heading that starts with # marks a column of numbers, which is aligned to the right.
 * @type {(headings: string[], rows: Content[][], ifEmpty: string) => HTMLElement}
 */
const table = (headings, rows, ifEmpty) => {
  if (rows.length === 0) return element("p", "empty", ifEmpty);
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, at) => element(tag, headings[at]?.startsWith("#") ? "number" : "", cell)));
  const head = element("thead", "", row("th", headings.map((heading) => heading.replace("#", ""))));
  return element("table", "", head, element("tbody", "", ...rows.map((cells) => row("td", cells))));
};

/**
 * The latest value is at the right edge, and the line has a gap where one is not known.
 * @type {(kind: string, values: (number | null)[], samples: number) => HTMLElement}
 */
const chart = (kind, values, samples) => {
  const peak = Math.max(0, ...values.map((value) => value ?? 0));
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const [at, value] of values.entries()) {
    if (value === null) {
      runs.push([]);
      continue;
    }
    const x = samples - values.length + at;
    const y = 98 - Math.round((92 * value) / (peak || 1));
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

/**
 * Replaces an element's content, unless it is unchanged or the user has selected text in it to copy.
 * @type {(id: string, ...content: Content[]) => void}
 */
const show = (id, ...content) => {
  const place = document.getElementById(id);
  if (!place) return;
  const selection = getSelection();
  if (selection && !selection.isCollapsed && place.contains(selection.anchorNode)) return;
  const next = /** @type {Element} */ (place.cloneNode());
  next.append(...content);
  if (!next.isEqualNode(place)) place.replaceChildren(...next.childNodes);
};

/** @type {(mood: string, text: string) => void} */
const showHealth = (mood, text) => {
  show("health", pill(mood, text));
  document.title = `${text} · wasmhouse`;
};

/** @type {(report: Report) => void} */
const drawHealth = ({ unhealthy, outages, topics, version, started }) => {
  const paused = topics.flatMap(({ name, paused: reason }) =>
    reason ? [{ title: `${name} is paused`, problem: reason }] : [],
  );
  const down = outages.map((outage) => ({ title: `${outage.server} does not answer`, problem: outage.problem }));
  const [first] = unhealthy;
  if (down[0]) showHealth("bad", down[0].title);
  else if (paused.length > 0) showHealth("bad", `${counted(paused.length, "topic")} paused`);
  else if (first) showHealth("warn", first.charAt(0).toUpperCase() + first.slice(1));
  else showHealth("good", "Healthy");
  const alerts = [...down, ...paused].map((alert) => [element("h3", "bad", alert.title), problem(alert.problem)]);
  show("troubles", ...alerts.map((parts) => element("div", "trouble", ...parts)));
  show("about", `version ${version}, running since `, time(started));
};

/** @type {(report: Report) => void} */
const drawTopics = ({ topics, rows, samples, sample_seconds }) => {
  /** @type {(topic: Topic) => number} */
  const rate = (topic) => topic.rates.at(-1) ?? 0;
  /** @type {(topic: Topic) => HTMLElement} */
  const state = (topic) => {
    if (topic.paused) return pill("bad", "paused");
    return rate(topic) > 0 ? pill("good", "flowing") : pill("faint", topic.lag ? "waiting" : "idle");
  };
  /** @type {(count: number) => HTMLElement} */
  const dead = (count) => element("span", count > 0 ? "warn" : "", whole.format(count));
  const lags = topics.flatMap((topic) => topic.lag ?? []);
  const totals = {
    "Records a second": whole.format(sum(topics.map(rate))),
    Lag: lags.length > 0 ? whole.format(sum(lags)) : "–",
    "Rows stored": whole.format(rows),
    "Dropped on purpose": whole.format(sum(topics.map((topic) => topic.dropped))),
    "Dead letters": dead(sum(topics.map((topic) => topic.dead_letters))),
  };
  const tiles = Object.entries(totals).map(([name, figure]) => [element("dt", "", name), element("dd", "", figure)]);
  show("totals", ...tiles.map((parts) => element("div", "", ...parts)));
  show("window", `the last ${(samples * sample_seconds) / 60} minutes`);
  const lines = [...topics].sort((a, b) => Number(!a.paused) - Number(!b.paused)).map((topic) => [
    element("span", "name", topic.name),
    state(topic),
    rate(topic) < 10 ? rough.format(rate(topic)) : whole.format(rate(topic)),
    chart("rate", topic.rates, samples),
    topic.lag === null ? "–" : whole.format(topic.lag),
    chart("lag", topic.lags, samples),
    whole.format(topic.records),
    dead(topic.dead_letters),
  ]);
  const headings = ["Topic", "State", "#Records/s", "", "#Lag", "", "#Records", "#Dead letters"];
  show("topics", table(headings, lines, "No topic matches the config yet."));
};

/** @type {(report: Report) => void} */
const drawChain = ({ generation, plugins, swaps }) => {
  /** @type {(plugin: ChainPlugin) => number} */
  const micros = ({ records, seconds }) => (records > 0 ? (seconds * 1e6) / records : 0);
  const lines = plugins.map((plugin) => {
    const share = element("meter", "");
    share.setAttribute("value", (micros(plugin) / (sum(plugins.map(micros)) || 1)).toFixed(2));
    const brought = element("code", "", plugin.generation.slice(0, 8));
    brought.title = plugin.generation;
    const cost = plugin.records > 0 ? rough.format(micros(plugin)) : "–";
    return [element("span", "name", plugin.name), brought, time(plugin.since), cost, share];
  });
  show("generation", "generation ", element("code", "", generation));
  show("plugins", table(["Plugin", "Generation", "Since", "#µs a record", "Share"], lines, "The chain is empty."));
  const changes = swaps.map((swap) => [
    time(swap.time),
    pill(swap.outcome === "swapped" ? "good" : "warn", swap.outcome.replace("_", " ")),
    problem(swap.account),
  ]);
  show("swaps", table(["Time", "Outcome", "Details"], changes, "None yet. Replace a plugin's file to swap it."));
};

/** @type {(report: Report) => void} */
const drawCauses = ({ causes }) => {
  const lines = [...causes].sort((a, b) => b.count - a.count).map((cause) => [
    whole.format(cause.count),
    cause.mixed ? `${cause.stage}, other causes` : cause.stage,
    element("code", "", cause.position),
    time(cause.time),
    problem(cause.problem),
  ]);
  show("causes", table(["#Count", "Stage", "Latest", "At", "Cause"], lines, "None."));
};

/** @type {() => Promise<void>} */
const refresh = async () => {
  /** @type {Report | null} */
  const report = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((answer) => (answer.ok ? answer.json() : null))
    .catch(() => null);
  setTimeout(refresh, REFRESH_MS);
  document.body.classList.toggle("stale", !report);
  if (!report) {
    showHealth("bad", "wasmhouse does not answer");
    return;
  }
  drawHealth(report);
  drawTopics(report);
  drawChain(report);
  drawCauses(report);
};

refresh();
