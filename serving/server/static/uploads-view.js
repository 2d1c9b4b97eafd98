// The videos that were added on the page, and one of them in the form that `watch` takes.

import {card, grid, line} from "./cards.js";
import {byId, clock, counted, dialog, element, emptyState, fill, heading, iconButton, isEdited} from "./elements.js";
import {go, onReturn} from "./router.js";
import {ask} from "./server.js";
import {cancelUpload, keptVideo, onUploads, problemOf, processUpload, progressOf, removeUpload} from "./uploads.js";
import {watch} from "./watch.js";

const ENDINGS = {unfinished: "Not finished", cancelled: "Cancelled", failed: "Failed"};

export async function uploadsView(box, settings, signal) {
  const list = grid("Uploads, newest first"), states = new Map(), notes = element("div");
  const limits = `Up to ${settings.max_bytes / 2 ** 20} MB and ${settings.max_minutes} minutes each. The server keeps their text, and this browser the videos.`;
  let drawn;

  function uploadCard({id, name, duration, caption, thumbnail, state}) {
    states.set(id, element("span.tag", {hidden: state === "done"}, progressOf(id)?.step ?? ENDINGS[state]));
    return card({href: `?upload=${id}`, picture: thumbnail, badge: duration && clock(duration)},
      line("title", name), line("faint", caption), states.get(id));
  }

  async function draw() {
    const {uploads, problems} = await ask("uploads"), focused = list.contains(document.activeElement) && document.activeElement.href;
    const state = JSON.stringify([uploads, problems, uploads.map(({id}) => !progressOf(id))]);
    if (state === drawn) return;  // A click is lost if its link is replaced meanwhile.
    drawn = state;
    fill(notes, ...problems.map(text => element("p.note.error", {}, text)));
    fill(list, ...uploads.map(uploadCard));
    [...list.querySelectorAll("a")].find(link => link.href === focused)?.focus();
  }

  fill(box, heading("Uploads"), element("div.drop", {}, emptyState("upload", "Drop videos anywhere on this page",
    element("p", {id: "limits"}, limits), element("button.primary", {onclick: () => byId("file").click()}, "Choose videos"))), notes, list);
  onUploads("record", () => draw().catch(() => {}), signal);
  onReturn(box, draw, signal);
  onUploads("progress", id => states.get(id)?.replaceChildren(progressOf(id).step), signal);
  await draw();
}

export async function uploadView(box, parameters, signal) {
  const id = parameters.get("upload"), url = `uploads/${encodeURIComponent(id)}`, file = await keptVideo(id);
  let record = await ask(url), asked = 0;
  const fileUrl = file && URL.createObjectURL(file), status = statusBar(id, () => record);
  const source = {
    key: id, url, name: record.name, home: "?view=uploads", tracks: {}, status: status.box,
    footage: {url: fileUrl, isSound: file?.type.startsWith("audio/"), excuse: !file && "This browser does not have the video, so each scene is shown as a still picture."},
    buttons: [iconButton("remove", "Remove this upload", () => confirmRemoval(id, source.tracks))],
    cueUrl: (track, cue) => `${url}/cues/${track}/${cue.id}`,
    reread: async (track, cue) => (await ask(url)).tracks[track][cue.id],
    onEdited: update,
  };

  function takeRecord() {
    source.tracks = {...record.tracks, ...source.tracks};  // Rows that are drawn keep their cues.
    Object.assign(source, {duration: record.duration, where: record.caption, notes: record.notes, isUnfinished: record.state !== "done"});
    status.draw();
  }

  async function update() {
    const turn = ++asked, stored = await ask(url).catch(() => record);
    if (turn !== asked) return;
    record = stored;
    takeRecord();
    redraw();
  }

  takeRecord();
  const redraw = watch(box, parameters, signal, source);
  onUploads("progress", changed => changed === id && status.draw(), signal);
  onUploads("record", changed => changed === id && update(), signal);
  signal.addEventListener("abort", () => URL.revokeObjectURL(fileUrl));
  if (record.state !== "done") update();  // It may have ended before there was a listener.
}

/** How far the work is, with one button that is Cancel or Try again, and so never loses the focus. */
function statusBar(id, record) {
  const step = element("span", {id: "status", role: "status"}), left = element("span.faint", {id: "left"});
  const bar = element("progress", {ariaLabel: "Progress"});
  const button = element("button", {id: "cancel", onclick: () => progressOf(id) ? cancelUpload(id) : processUpload(id, {isRetry: true})});
  const box = element("div.row.working", {}, step, bar, left, button);

  function draw() {
    const progress = progressOf(id), {state} = record(), error = problemOf(id) ?? record().error;
    const isDone = !progress && state === "done";
    if (isDone && document.activeElement === button) box.closest(".watch").querySelector("h1").focus();
    const text = progress?.step ?? (isDone ? "Finished" : error || ENDINGS[state]);
    if (text !== step.textContent) step.textContent = text;
    box.classList.toggle("unseen", isDone);
    box.classList.toggle("error", Boolean(!progress && error));
    [bar.hidden, button.hidden, button.textContent] = [!progress, isDone, progress ? "Cancel" : "Try again"];
    if (progress?.share) bar.value = progress.share; else bar.removeAttribute("value");
    fill(left, progress?.share && `${Math.floor(100 * progress.share)}%`, progress?.secondsLeft && `, about ${clock(Math.max(1, progress.secondsLeft))} left`);
  }

  return {box, draw};
}

async function confirmRemoval(id, shown) {
  const {tracks} = await ask(`uploads/${id}`).catch(() => ({tracks: shown}));
  const edits = Object.values(tracks).flat().filter(isEdited).length;
  const loss = edits ? `Its text goes too, with your ${counted(edits, "edit")}.` : "Its text goes too.";
  dialog("Remove this upload?", [element("p", {}, `${loss} Your own file is not touched.`)], "Remove", async () => {
    await removeUpload(id);
    go("?view=uploads");
  });
}
