// The gathered moments: play, trim and order them, and save them as clips or an edit list.

import {thumbnail} from "./cards.js";
import {clock, counted, element, emptyState, errorNote, fill, heading, icon, iconButton, note, singleClick, span} from "./elements.js";
import {askForVideo, footageOf, pictureAt} from "./library.js";
import {currentOf, isLookedUp, moments, onMoments, refreshMoments, removeMoments, setMoments} from "./moments.js";
import {Player} from "./player.js";
import {onReturn} from "./router.js";
import {saveMoments} from "./saving.js";

// Not of its start, which may be a fade or the end of another shot.
const pictureOf = ({video, start, end}) => pictureAt(video, (start + end) / 2);

export async function momentsView(box, _, signal) {
  const player = new Player(signal), list = element("ol", {id: "moments"}), total = element("p.faint");
  const trimmer = new Trimmer(player, (id, ends) => setMoments(moments().map(one => one.id === id ? {...one, ...ends} : one)));
  const save = element("button.primary", {id: "save", onclick: () => saveMoments()}, icon("save"), element("span", {}, "Save"));
  const clear = iconButton("remove", "Remove all", singleClick(() => removeMoments(moments(), "Removed all moments.")));
  const full = [heading("Moments", total, clear, save), element("div.stage", {}, player.box, trimmer.box),
    element("section.side", {ariaLabel: "The moments, in order"}, element("div.rows", {}, list))];
  let chosen, loaded, drawn;

  async function choose(moment, play) {
    chosen = moment.id;
    draw();
    const video = loaded?.id === moment.video ? loaded : await askForVideo(moment.video).catch(error => ({error}));
    if (chosen !== moment.id || signal.aborted) return;
    const fault = currentOf(moment).problem ?? video.error?.message;
    if (fault) player.load({excuse: fault}); else if (video !== loaded) player.load(footageOf(video));
    loaded = fault ? undefined : video;
    player.showStill(!fault && {thumbnail: pictureOf(moment), text: currentOf(moment).text ?? ""});
    player.seek(moment.start, {play, until: moment.end});
    trimmer.open(moment, loaded?.duration ?? moment.end);
  }

  function move(place, step) {
    const order = [...moments()];
    if (order[place + step]) order.splice(place + step, 0, ...order.splice(place, 1));
    setMoments(order);
  }

  function row(moment, place) {
    const which = `${moment.name}, ${span(moment)}`, {text, problem} = currentOf(moment);
    return element("li.cue", {ariaCurrent: moment.id === chosen ? "true" : null, "data-id": moment.id},
      element("button.play", {onclick: () => choose(moment, true)}, thumbnail(!problem && pictureOf(moment)),
        element("span.words", {}, element("span.faint", {}, span(moment)),
          element("span.said", {dir: "auto"}, text), element("span.faint", {dir: "auto"}, moment.name),
          problem && element("span.tag.warning", {title: problem}, "Moved, changed or away"))),
      element("span.actions", {}, iconButton("up", "Move up", singleClick(() => move(place, -1)), which),
        iconButton("down", "Move down", singleClick(() => move(place, 1)), which),
        iconButton("remove", "Remove", singleClick(() => removeMoments([moment], "Removed from Moments.")), which)));
  }

  function draw() {
    const all = moments(), focused = document.activeElement, hadFocus = box.contains(focused);
    if (all.length && !all.some(({id}) => id === chosen)) return choose(all[0], false);
    box.className = all.length ? "watch" : "";
    if (!all.length) {
      player.load({});
      chosen = loaded = undefined;
      fill(box, heading("Moments"), emptyState("scissors", "Nothing is gathered yet",
        element("p", {}, "Press + on a search result, a scene or a line of a transcript. Then trim it here, and save it as a clip or in an edit list.")));
    } else if (!box.contains(list)) {
      fill(box, ...full);
    }
    total.textContent = `${counted(all.length, "moment")}, ${all.reduce((sum, {start, end}) => sum + end - start, 0).toFixed(1)} s`;
    const focusedRow = focused.closest("#moments li"), place = [...list.children].indexOf(focusedRow);
    const state = JSON.stringify([chosen, all, all.map(currentOf)]);
    if (state !== drawn) fill(list, ...all.map(row));  // A click is lost if its button is replaced meanwhile.
    drawn = state;
    if (!hadFocus || focused.isConnected) return;
    const same = [...list.children].find(li => li.dataset.id === focusedRow?.dataset.id) ?? list.children[Math.min(place, all.length - 1)];
    (same?.getElementsByClassName(focused.className)[0] ?? box.querySelector("h1")).focus();
  }

  await refreshMoments();
  onMoments(() => moments().every(isLookedUp) ? draw() : refreshMoments().catch(draw), signal);
  onReturn(box, refreshMoments, signal);
}

const SHORTEST = 0.04;  // Seconds: one frame at 25 a second.
const MARGIN = 10;  // The sliders reach this many seconds beyond the moment.

const rounded = seconds => Math.round(seconds * 1000) / 1000;
const written = seconds => `${clock(seconds)}.${String(Math.round(seconds * 1000) % 1000).padStart(3, "0")}`;

/** The seconds in "75.5", "1:15,5" or "0:01:15.500", or NaN. */
function parsed(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim())) return NaN;
  return text.replace(",", ".").split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0);
}

/** Sets where a moment starts and ends: by a slider, by typing, or to where the player stands. */
class Trimmer {
  #problem = errorNote(); #ends = {}; #moment; #duration; #player; #onTrim;

  /** `onTrim(id, {start, end})` hears of each change. */
  constructor(player, onTrim) {
    [this.#player, this.#onTrim] = [player, onTrim];
    const play = () => player.seek(this.#moment.start, {play: true, until: this.#moment.end});
    this.box = element("div.trimmer", {role: "group", ariaLabel: "Trim the moment", hidden: true},
      ...this.#controls("start", "Start"), ...this.#controls("end", "End"), this.#problem,
      element("button.whole", {id: "preview", onclick: play}, icon("play"), "Play the moment"));
  }

  open(moment, duration) {
    [this.#moment, this.#duration, this.box.hidden] = [{...moment}, Math.max(duration, moment.end), false];
    note(this.#problem);
    this.#draw(true);
  }

  #controls(end, title) {
    const slider = element("input", {type: "range", step: 0.04, ariaLabel: `${title}, by slider`});
    const field = element("input", {id: end, inputMode: "decimal", onchange: () => this.#set(end, parsed(field.value))});
    slider.oninput = () => this.#player.seek(slider.valueAsNumber);
    slider.onchange = () => this.#set(end, end === "start"
      ? Math.min(slider.valueAsNumber, this.#moment.end - SHORTEST) : Math.max(slider.valueAsNumber, this.#moment.start + SHORTEST));
    this.#ends[end] = {slider, field};
    return [element("label", {htmlFor: end}, title), slider, field,
      element("button", {id: `${end}-here`, onclick: () => this.#set(end, this.#player.time)}, `${title} here`)];
  }

  /** A time that is refused stays in its field, and counts once the other end allows it. */
  #set(which, time) {
    if (!Number.isNaN(time)) this.#ends[which].field.value = written(rounded(time));
    const {id} = this.#moment, [start, end] = ["start", "end"].map(name => rounded(parsed(this.#ends[name].field.value)));
    const fault = Number.isNaN(start + end) ? "Type a time such as 1:15.5, or 75.5."
      : end > this.#duration + 1e-3 ? `The video ends at ${written(this.#duration)}.`
      : end - start < SHORTEST - 1e-3 && "The start must come before the end.";
    note(this.#problem, fault);
    if (fault) return;
    Object.assign(this.#moment, {start, end});
    this.#player.seek(time);
    this.#draw(start < this.#ends.start.slider.min || end > this.#ends.end.slider.max);
    this.#onTrim(id, {start, end});
  }

  #draw(movesRange) {
    const range = {min: Math.max(0, Math.floor(this.#moment.start - MARGIN)), max: Math.min(this.#duration, this.#moment.end + MARGIN)};
    for (const [end, {slider, field}] of Object.entries(this.#ends)) {
      Object.assign(slider, movesRange && range, {value: this.#moment[end], ariaValueText: written(this.#moment[end])});
      field.value = written(this.#moment[end]);
    }
  }
}
