// "Caption a video": sends one file, shows its parts, and lets them be corrected and saved.

import {byId, clock, counted, element, markOnly, note, say, sceneItem} from "./elements.js";
import {forget, recall, remember} from "./memory.js";
import {Player} from "./player.js";
import {ask, timelineOf} from "./server.js";

const player = new Player(byId("player")), status = byId("status");
let shown, pending, maxBytes = Infinity;

const gigabytes = bytes => `${+(bytes / 2 ** 30).toFixed(2)} GB`;

function reset() {
  pending?.abort();
  shown = pending = undefined;
  for (const url of [player.video.src, byId("save").href, byId("save-captions").href]) {
    URL.revokeObjectURL(url);
  }
  player.load();
  for (const id of ["timeline", "parts"]) byId(id).replaceChildren();
  for (const id of ["working", "left-out", "damage", "finished"]) byId(id).hidden = true;
  say(status, "");
}

async function caption(file, leftOut) {
  if (file.size > maxBytes) {
    return say(status, `${file.name} is larger than the ${gigabytes(maxBytes)} that this page ` +
      "takes. The command cutline query --timeline has no such limit.", true);
  }
  reset();
  note(byId("left-out"), leftOut);
  player.load(URL.createObjectURL(file));
  const {signal} = pending = new AbortController(), onProgress = progressOf(file.name);
  onProgress("Sending", 0);
  byId("working").hidden = false;
  try {
    const result = {...await timelineOf(file, onProgress, signal), name: file.name};
    show(result);
    forget();
    remember("result", result);
    remember("file", file);  // On its own, so that a video too large to keep costs no captions.
  } catch (error) {
    if (signal.aborted) return;
    player.load();
    say(status, error.message, true);
  }
  byId("working").hidden = true;
}

function progressOf(name) {
  let began, reached = 0, due;
  return (stage, share) => {
    const now = Date.now() / 1000;
    if (stage === "Watching") {
      began ??= now;
      if (share > reached) [reached, due] = [share, began + (now - began) / share];
    }
    const percent = share > 0 ? `: ${Math.floor(100 * share)}%` : "";
    say(status, `${stage} ${name}${percent}${due ? `, about ${clock(Math.max(1, due - now))} left` : ""}`);
    status.ariaBusy = share > 0;  // A screen reader would read out every step.
    if (share > 0) byId("progress").value = share; else byId("progress").removeAttribute("value");
  };
}

function show(result) {
  shown = result;
  result.segments.forEach((part, n) => {
    const play = () => { player.play(part); mark(n); };
    const block = element("button", {onclick: play}, element("span", {}, String(n + 1)));
    block.ariaLabel = block.title = `Part ${n + 1}, from ${clock(part.start)}`;
    block.style.flex = `${(part.end - part.start) * 1000} 1 0`;
    byId("timeline").append(block);
    const where = element("p", {className: "where"}, `Part ${n + 1}`);
    byId("parts").append(sceneItem(part, where, play, text => correct(result, n, text)));
  });
  player.cue(result.segments[0]);
  follow();
  offerFiles();
  note(byId("damage"), result.damage && `${result.name} is truncated or damaged ` +
    `(${result.damage}). The captions cover only what could be read.`);
  say(status, `${result.name}${result.damage ? ", in part" : ""}: ${result.caption}`);
}

async function correct(result, place, text) {
  const segments = result.segments.map(({start, end, caption}, n) =>
    ({start, end, caption: n === place ? text : caption}));
  const {vtt, csv, captions} = await ask("export", {name: result.name, segments});
  result.segments[place].caption = captions[place];
  Object.assign(result, {vtt, csv});
  if (result !== shown) return;
  offerFiles();
  await remember("result", result);
}

function offerFiles() {
  const stem = shown.name.replace(/\.[^.]*$/, "");
  for (const [id, suffix] of [["save", "vtt"], ["save-captions", "csv"]]) {
    URL.revokeObjectURL(byId(id).href);
    byId(id).href = URL.createObjectURL(new Blob([shown[suffix]], {type: `text/${suffix}`}));
    byId(id).download = `${stem}.${suffix}`;
  }
  const track = element("track", {kind: "subtitles", label: "Cutline", src: byId("save").href});
  player.video.replaceChildren(track);
  track.track.mode = "showing";
  byId("finished").hidden = false;
}

function mark(place) {
  for (const id of ["timeline", "parts"]) markOnly(byId(id), place);
}

function follow() {
  const now = player.video.currentTime;
  mark(Math.max(0, shown.segments.findLastIndex(part => part.start <= now)));
}

function dropped({items}) {
  const entries = [...items].filter(item => item.kind === "file")
    .map(item => ({file: item.getAsFile(), isFolder: item.webkitGetAsEntry()?.isDirectory}));
  const first = entries.find(entry => !entry.isFolder);
  if (!first) {
    return say(status, `${entries[0].file.name} is a folder. Drop one video here, or run ` +
      "cutline index or cutline caption --recursive on the folder.", true);
  }
  const others = entries.filter(entry => entry !== first).map(entry => entry.file.name);
  const named = others.length > 3 ? counted(others.length, "other file") : others.join(", ");
  caption(first.file, named && `This page takes one video at a time, so it left out ${named}.`);
}

const carriesFiles = event => event.dataTransfer.types.includes("Files");
document.ondragover = event => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  byId("drop").classList.add("over");
};
document.ondragleave = () => byId("drop").classList.remove("over");
document.ondrop = event => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  byId("drop").classList.remove("over");
  byId("upload").scrollIntoView();
  dropped(event.dataTransfer);
};
byId("file").onchange = ({target}) => {
  const [file] = target.files;
  target.value = "";  // Otherwise choosing the same file again would be no change.
  if (file) caption(file);
};
byId("cancel").onclick = () => { reset(); say(status, "Cancelled."); };
byId("clear").onclick = () => { reset(); forget(); };
player.video.ontimeupdate = () => { if (shown && player.canPlay) follow(); };

ask("settings").then(settings => {
  maxBytes = settings.max_bytes;
  byId("limits").textContent = `Up to ${gigabytes(maxBytes)} and ${settings.max_minutes} minutes`;
}, error => say(status, error.message, true));

const [result, file] = await Promise.all([recall("result"), recall("file")]);
if (result && !pending) {
  if (file) player.load(URL.createObjectURL(file));
  else player.giveUp("This browser did not keep the video, so each scene is shown as a still picture.");
  show(result);
}
