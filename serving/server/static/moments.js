// The moments that someone has gathered, kept in this browser and shared by its tabs.
// A moment is {id, video, digest, name, start, end, origin}. It holds no words: its origin,
// {track, cues, start, end}, says where the index has them. In format 1 it had a `text` instead.

import {clock, fill, icon, iconButton, randomId, singleClick, toast} from "./elements.js";
import {ask} from "./server.js";

const KEY = "cutline-moments", FORMAT_VERSION = 2;
const MOST_PER_CALL = 1000;
const current = new Map(), removals = [];
const changes = new EventTarget();
let known = read();

function read() {
  try {
    return JSON.parse(localStorage.getItem(KEY)).moments;
  } catch {
    return [];
  }
}

function tell(list) {
  known = list;
  changes.dispatchEvent(new Event("change"));
}

window.addEventListener("storage", () => tell(read()));

export const moments = () => known;

/** Calls `listener` now, and after each change. */
export function onMoments(listener, signal) {
  changes.addEventListener("change", listener, {signal});
  listener();
}

export function setMoments(list) {
  try {
    localStorage.setItem(KEY, JSON.stringify({format_version: FORMAT_VERSION, moments: list}));
  } catch {
    toast("This browser will not keep the moments. Save them before you leave the page.", {isError: true});
  }
  tell(list);
}

/** Resolves to what the index now has for each: {video, digest, name, origin, text, problem}. */
export async function lookUp(list) {
  const found = [];
  while (found.length < list.length) {
    const json = {moments: list.slice(found.length, found.length + MOST_PER_CALL)};
    found.push(...(await ask("library/moments", {json})).moments);
  }
  return found;
}

/** What `lookUp` last gave for a gathered moment. */
export const currentOf = moment => ({text: moment.text, ...current.get(moment.id)});
export const isLookedUp = moment => current.has(moment.id);

/** Reads the gathered moments' words, and follows videos that were renamed or indexed anew. */
export async function refreshMoments() {
  const asked = known.map(withFirstSpan);
  (await lookUp(asked)).forEach((found, place) => current.set(asked[place].id, found));
  const list = known.map(moment => {
    const {video, digest, name, origin} = currentOf(moment);
    return {...moment, ...digest && {video, digest, name}, ...origin && {origin, text: undefined}};
  });
  if (JSON.stringify(list) === JSON.stringify(known)) tell(known); else setMoments(list);
}

/** In format 1 the id was "video start end", with the times that the moment had before any trimming. */
function withFirstSpan(moment) {
  const [, start, end] = moment.id.split(" ").map(Number);
  return moment.origin || end === undefined ? moment : {...moment, start, end};
}

/** Removes moments. Undo puts them back where they were, and then offers the removal before. */
export function removeMoments(gone, message) {
  const ids = new Set(gone.map(({id}) => id));
  removals.push({before: known, ids, message});
  setMoments(known.filter(({id}) => !ids.has(id)));
  toast(message, {undo: undoRemoval});
}

function undoRemoval() {
  const {before, ids} = removals.pop(), list = [...known];
  before.forEach((moment, place) => ids.has(moment.id) && !list.some(one => isSame(one, moment)) && list.splice(place, 0, moment));
  setMoments(list);
  if (removals.length) toast(`Before that: ${removals.at(-1).message}`, {undo: undoRemoval});
}

const keyOf = ({video, digest, origin, start, end}) => `${digest ?? video} ${origin ? [origin.track, origin.cues] : [start, end]}`;
const isSame = (a, b) => keyOf(a) === keyOf(b);

/** A switch for whether `moment`, which has no id yet, is among those gathered. */
export function gatherButton(moment, signal) {
  const gathered = () => known.find(one => isSame(one, moment));
  const button = iconButton("plus", "Add to moments", singleClick(() => {
    if (gathered()) removeMoments([gathered()], "Removed from Moments.");
    else setMoments([...known, {id: randomId(), ...moment}]);
  }), `${moment.name} at ${clock(moment.start)}`);
  onMoments(() => {
    const pressed = String(Boolean(gathered()));
    if (pressed !== button.ariaPressed) fill(button, icon(gathered() ? "tick" : "plus"));
    button.ariaPressed = pressed;
  }, signal);
  return button;
}
