// Shows the view that the address names, so that a reload, a bookmark and Back all work.
//
// A view is a function (box, parameters, signal) that fills the box; `signal` says that it is over.

import {byId, element, errorNote, fill, heading, note, retryButton} from "./elements.js";

const MOST_KEPT = 5;
const kept = new Map(), keepable = new WeakSet();
let choose, shown;

export function startRouter(chooseView) {
  choose = chooseView;
  history.scrollRestoration = "manual";
  window.onpopstate = () => show(true);
  document.addEventListener("click", event => {
    const address = event.target.closest("a[href^='?']")?.getAttribute("href");
    if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(address);
  });
  show(false);
}

export function go(address) {
  history.pushState({cameFromHere: true}, "", address);
  show(true);
}

export const goBack = otherwise => history.state?.cameFromHere ? history.back() : go(otherwise);

/** Has a view put aside when it is left, so that Back finds it as it was. */
export const keepForBack = box => keepable.add(box);

/** Calls `listener` when someone comes back to a view, which may show words that were edited since. */
export function onReturn(box, listener, signal) {
  const ifShown = () => { if (box.isConnected && !document.hidden) listener().catch(() => {}); };
  box.addEventListener("return", ifShown, {signal});
  window.addEventListener("focus", ifShown, {signal});
  document.addEventListener("visibilitychange", ifShown, {signal});
}

/** Changes one part of the address, and adds no step to the history. */
export function noteInAddress(name, value) {
  const parameters = new URLSearchParams(location.search);
  parameters.set(name, value);
  history.replaceState(history.state, "", `?${parameters}`);
}

async function show(takesFocus) {
  leave();
  if (!history.state?.key) history.replaceState({...history.state, key: Math.random()}, "");
  const {key} = history.state, parameters = new URLSearchParams(location.search);
  const view = choose(parameters), earlier = kept.get(key);
  kept.delete(key);
  const current = shown = earlier ?? {key, box: element("div"), life: new AbortController()};
  fill(byId("view"), current.box);
  scrollTo(0, current.scrolled ?? 0);
  if (takesFocus) (current.focused ?? byId("view")).focus({preventScroll: true});
  try {
    if (earlier) current.box.dispatchEvent(new Event("return"));
    else await view(current.box, parameters, current.life.signal);
  } catch (error) {
    const problem = errorNote();
    fill(current.box, heading("This cannot be shown"), problem);
    note(problem, error.message, retryButton(() => show(true)));
    keepable.delete(current.box);
  }
  if (current !== shown) return;
  const title = current.box.querySelector("h1");
  document.title = `${title.textContent} – Cutline`;
  if (document.activeElement === byId("view")) title.focus({preventScroll: true});
}

function leave() {
  if (!shown) return;
  for (const open of document.querySelectorAll("dialog[open]")) open.close();
  if (!keepable.has(shown.box)) return shown.life.abort();
  shown.scrolled = scrollY;
  shown.focused = shown.box.contains(document.activeElement) ? document.activeElement : undefined;
  kept.set(shown.key, shown);
  for (const old of [...kept.values()].slice(0, -MOST_KEPT)) {
    old.life.abort();
    kept.delete(old.key);
  }
}
