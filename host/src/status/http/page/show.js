// Puts new content into the parts of the page, without taking away what the user is doing there.

/** @import {Content} from "./elements.js" */

/**
 * For each part that is not being updated, since when.
 * @type {Map<string, number>}
 */
const heldSince = new Map();

/**
 * Replaces a part's content. While the user has selected text in it to copy, it stays as it is, and is marked.
 * @type {(id: string, ...content: Content[]) => void}
 */
export const show = (id, ...content) => {
  const place = document.getElementById(id);
  if (!place) return;
  const next = /** @type {Element} */ (place.cloneNode());
  next.append(...content);
  keepOpenDetails(place, next);
  const isChanged = !next.isEqualNode(place);
  const isHeld = isChanged && hasSelection(place);
  place.classList.toggle("held", isHeld);
  if (isHeld) {
    if (!heldSince.has(id)) heldSince.set(id, performance.now());
    return;
  }
  heldSince.delete(id);
  if (!isChanged) return;
  const focused = place.querySelector(":focus")?.id;
  place.replaceChildren(...next.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
};

/**
 * For how many seconds some part has been held back. Null if none is.
 * @type {() => number | null}
 */
export const secondsHeld = () =>
  heldSince.size === 0 ? null : (performance.now() - Math.min(...heldSince.values())) / 1000;

/** @type {(place: Element) => boolean} */
const hasSelection = (place) => {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(place, true);
};

/** @type {(place: Element, next: Element) => void} */
const keepOpenDetails = (place, next) => {
  const open = [...place.querySelectorAll("details")].filter((details) => details.open);
  for (const details of next.querySelectorAll("details")) {
    details.open = open.some((old) => old.id === details.id);
  }
};
