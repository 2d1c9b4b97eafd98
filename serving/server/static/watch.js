// One video: its player, the strip, and the lists of what is in it.

import {thumbnail} from "./cards.js";
import {CueLists, placeAt} from "./cue-lists.js";
import {clock, counted, element, fill, icon, iconButton, marked, select} from "./elements.js";
import {Player} from "./player.js";
import {goBack, noteInAddress} from "./router.js";
import {TRACK_TITLES, saveTracks} from "./saving.js";

const SUBTITLES = ["speech", "scenes", "descriptions"];

/**
 * Shows a `source`, which has:
 *   key, name, where, home, duration, notes: what it is, and the view that lists it;
 *   tracks: {name: [{id, start, end, text, original, thumbnail}]}, and footage, for `Player.load`;
 *   url and cueUrl(track, cue): where the server keeps it and each of its cues;
 *   reread(track, cue), which resolves to the cue as stored;
 *   video: {video, digest, name} if moments can be cut from it;
 *   and if it has any, a `status` element, `buttons` and `onEdited()`.
 * Returns a function to call when the source has gained tracks.
 */
export function watch(box, parameters, signal, source) {
  const player = new Player(signal), shelf = element("div"), notes = element("div"), about = element("p.faint");
  const subtitles = select({"": "No subtitles"}, {id: "subtitles", onchange: showSubtitles}), textTracks = {};
  const save = element("button.primary", {id: "save", onclick: () => saveTracks(source)}, icon("save"), element("span", {}, "Save"));
  const lists = new CueLists(player, {source, signal, onPlay: cue => seek(cue.start, true), onEdited}, parameters.get("tab"));
  let addressTimer;

  function seek(time, play = false) {
    player.seek(time, {play});
    if (!play) lists.catchUp();
    noteTime();
  }

  function onEdited(track) {
    setSubtitles(track);
    source.onEdited?.();
  }

  function noteTime() {
    clearTimeout(addressTimer);  // Browsers limit how often the address may change.
    addressTimer = setTimeout(() => signal.aborted || noteInAddress("t", +player.time.toFixed(3)), 200);
  }

  function setSubtitles(track) {
    if (!SUBTITLES.includes(track) || !source.tracks[track]?.length) return;
    if (!textTracks[track]) subtitles.append(element("option", {value: track}, TRACK_TITLES[track]));
    const isFirst = !Object.keys(textTracks).length;
    const cues = source.tracks[track].map(cue => track === "scenes" ? {...cue, text: marked(cue)} : cue);
    textTracks[track] = player.subtitles(TRACK_TITLES[track], cues);
    if (isFirst) subtitles.value = track;
    showSubtitles();
  }

  function showSubtitles() {
    for (const [name, track] of Object.entries(textTracks)) track.mode = name === subtitles.value ? "showing" : "disabled";
  }

  function draw() {
    const scenes = source.tracks.scenes ?? [];
    if (scenes.length && !shelf.firstChild) {
      player.firstFrame = scenes[0].start;
      fill(shelf, strip(player, scenes, source.duration, seek));
    }
    SUBTITLES.forEach(setSubtitles);
    save.hidden = !Object.values(source.tracks).some(cues => cues.length);
    subtitles.parentNode.hidden = subtitles.length === 1;
    fill(about, [source.duration && clock(source.duration), scenes.length && counted(scenes.length, "scene"), source.where].filter(Boolean).join(" · "));
    fill(notes, ...source.notes.map(text => element("p.note", {}, text)));
    lists.draw();
  }

  if (signal.aborted) return () => {};
  box.className = "watch";
  fill(box,
    element("div.heading", {}, iconButton("back", "Back", () => goBack(source.home)),
      element("h1", {tabIndex: -1, dir: "auto", title: source.name}, source.name), ...source.buttons ?? [], save),
    element("div.stage", {}, source.status, player.box, shelf,
      element("div.row.details", {}, about, element("label", {}, element("span", {}, "Subtitles"), subtitles)), notes),
    lists.box);
  player.load(source.footage);
  player.video.addEventListener("pause", noteTime);
  player.video.textTracks.onchange = () => {  // The player has a menu of its own.
    subtitles.value = Object.keys(textTracks).find(name => textTracks[name].mode === "showing") ?? "";
  };
  draw();
  const time = Number(parameters.get("t") ?? NaN);
  if (time >= 0) player.seek(Math.min(time, source.duration || time), {play: navigator.userActivation.isActive});
  return draw;
}

const PICTURES = 10;

/** The whole video as one slider of pictures, with a mark at each of any number of scenes. */
function strip(player, scenes, duration, seek) {
  const percent = time => `${100 * Math.min(1, time / duration)}%`;
  const sceneAt = time => scenes[Math.max(0, placeAt(scenes, time))];
  const pictures = Array.from({length: PICTURES}, (_, n) => thumbnail(sceneAt((n + 0.5) * duration / PICTURES).thumbnail));
  const marks = scenes.map(({start, end}) => {
    const mark = element("span");
    Object.assign(mark.style, {left: percent(start), width: percent(end - start)});
    return mark;
  });
  const head = element("span.playhead"), hint = element("span.hint", {ariaHidden: "true"});
  const slider = element("div.slider",
    {role: "slider", tabIndex: 0, ariaLabel: "Scenes", ariaValueMin: 1, ariaValueMax: scenes.length},
    element("span.film", {}, ...pictures), element("span.marks", {}, ...marks), head, hint);
  let place = 0;

  const goTo = n => seek(scenes[Math.max(0, Math.min(n, scenes.length - 1))].start);

  function point(event) {
    const {left, width} = slider.getBoundingClientRect();
    const time = Math.max(0, Math.min((event.clientX - left) / width, 0.9999)) * duration;
    fill(hint, `${clock(time)}  ${marked(sceneAt(time))}`);
    hint.style.left = percent(time);
    hint.style.translate = `-${percent(time)}`;
    if (slider.hasPointerCapture(event.pointerId)) seek(time);
  }

  slider.onpointermove = point;
  slider.onpointerdown = event => {
    slider.setPointerCapture(event.pointerId);
    point(event);
  };
  slider.onkeydown = event => {
    const step = {
      ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
    }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    goTo(place + step);
  };

  function follow() {
    marks[place].className = "";
    place = Math.max(0, placeAt(scenes, player.time));
    marks[place].className = "now";
    head.style.left = percent(player.time);
    slider.ariaValueNow = place + 1;
    slider.ariaValueText = `Scene ${place + 1} of ${scenes.length}, ${clock(scenes[place].start)}: ${marked(scenes[place])}`;
    player.showStill(scenes[place]);
  }

  player.addEventListener("time", follow);
  follow();
  return element("div.strip", {},
    iconButton("previous", "Previous scene", () => goTo(place - 1)), slider,
    iconButton("next", "Next scene", () => goTo(place + 1)));
}
