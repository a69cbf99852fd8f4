// How the user has sorted and filtered the lists. It is kept in the address, so it survives a reload and can be shared.

const query = new URLSearchParams(location.search);

export const view = {
  /** Only names that contain this are listed. */
  filter: query.get("filter") ?? "",
  /** The column that topics are sorted by. */
  sort: query.get("sort") ?? "state",
  isReversed: query.has("reversed"),
  /** Whether long lists are shown in full. */
  isUncut: query.has("all"),
};

/**
 * Changes the view, and sends the window a `viewchange` event.
 * @type {(changes: Partial<typeof view>) => void}
 */
export const changeView = (changes) => {
  Object.assign(view, changes);
  const next = new URLSearchParams();
  if (view.filter) next.set("filter", view.filter);
  if (view.sort !== "state") next.set("sort", view.sort);
  if (view.isReversed) next.set("reversed", "");
  if (view.isUncut) next.set("all", "");
  const address = new URL(location.href);
  address.search = next.toString();
  history.replaceState(null, "", address);
  dispatchEvent(new Event("viewchange"));
};

/**
 * Whether any of these texts contains the filter, in any case.
 * @type {(...texts: string[]) => boolean}
 */
export const passesFilter = (...texts) => {
  const wanted = view.filter.trim().toLowerCase();
  return texts.some((text) => text.toLowerCase().includes(wanted));
};
