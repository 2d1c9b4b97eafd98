// Sends each added video to the server, and follows its job. The server stores the tracks and the
// edits. This browser keeps only the video, to play it and to send it again if need be.

import {randomId, toast} from "./elements.js";
import {ask, sendVideo} from "./server.js";

const POLL_MILLISECONDS = 400;
const WAITING_MILLISECONDS = 2000;  // Between polls while there is no progress to show.
const MOST_SENDS = 3;  // Of one video, which may be what breaks the connection or stops the server.
const BUSY = [408, 409, 503];  // The video stalled, another tab is sending it, or the queue is full.
const STEPS = {
  caption: "Watching", shots: "Finding the cuts", scenes: "Captioning the scenes", speech: "Listening",
  text: "Reading the screen", chapters: "Finding chapters", descriptions: "Writing descriptions",
};
const videos = new Map(), active = new Map(), problems = new Map(), news = new EventTarget();
let sending = Promise.resolve();

// The store "files" holds the videos. "uploads" holds only records of earlier releases, until the
// server has them. It stays at version 2, since an upgrade would wait for their tabs to close.
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("cutline", 2);
  opening.onupgradeneeded = ({oldVersion}) => {
    for (const name of ["uploads", "files"]) opening.result.createObjectStore(name);
    if (oldVersion) upgradeVersion1(opening.transaction);
  };
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

/** Version 1 held only the last upload, with its corrections in place of the captions. */
function upgradeVersion1(transaction) {
  const [result, file] = ["result", "file"].map(key => transaction.objectStore("last").get(key));
  file.onsuccess = () => {
    if (result.result) {
      const {name, segments} = result.result, id = randomId();
      const scenes = segments.map(({caption, ...scene}) => ({...scene, text: caption}));
      transaction.objectStore("uploads").put({id, name, added: Date.now(), state: "done", duration: scenes.at(-1)?.end, tracks: {scenes}}, id);
      if (file.result?.name === name) transaction.objectStore("files").put(file.result, id);
    }
    transaction.db.deleteObjectStore("last");
  };
}

async function withStore(name, mode, work) {
  const transaction = (await database).transaction(name, mode), request = work(transaction.objectStore(name));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

// A browser may refuse to keep a video, or evict it. Its scenes are then shown as stills.
export const keptVideo = async id => videos.get(id) ?? withStore("files", "readonly", store => store.get(id)).catch(() => {});
const keepVideo = (id, file) => withStore("files", "readwrite", store => store.put(file, id)).catch(() => {});

/** Moves a record of an earlier release to the server. It is deleted here only once it is there. */
async function carryOver(record) {
  // Every browser called its upload from version 1 "last", and the server is shared by them all.
  const id = record.id === "last" ? `last${record.added.toString(36)}` : record.id;
  await ask(`uploads/${id}`, {method: "PUT", json: record});
  const file = id !== record.id && await keptVideo(record.id);
  if (file) await keepVideo(id, file).then(() => withStore("files", "readwrite", store => store.delete(record.id)));
  await withStore("uploads", "readwrite", store => Object.assign(store.get(record.id), {onsuccess({target}) {
    if (JSON.stringify(target.result) === JSON.stringify(record)) store.delete(record.id);  // An old tab may have edited it.
  }}));
}

/** {step, share, secondsLeft} while this tab is following the upload. */
export const progressOf = id => active.get(id)?.progress;

/** Why this tab could not give the server the video, if so. */
export const problemOf = id => problems.get(id);

/** "progress" is sent often, and "record" when what is stored has changed. `listener` gets the id. */
export const onUploads = (type, listener, signal) => news.addEventListener(type, event => listener(event.detail), {signal});
const tell = (type, id) => news.dispatchEvent(new CustomEvent(type, {detail: id}));

export async function addUpload(file) {
  const id = randomId();
  await ask(`uploads/${id}`, {method: "PUT", json: {name: file.name, added: Date.now()}});
  videos.set(id, file);
  await keepVideo(id, file);
  processUpload(id);
  return id;
}

/** Takes up every upload that was waiting or under way when the page was closed or reloaded. */
export async function resumeUploads() {
  for (const record of await withStore("uploads", "readonly", store => store.getAll()).catch(() => [])) {
    await carryOver(record).catch(error => toast(`The text of ${record.name} stays in this browser for now. ${error.message}`, {isError: true}));
  }
  const {uploads} = await ask("uploads").catch(() => ({uploads: []}));
  for (const {id, state} of uploads.reverse()) if (state === "unfinished") processUpload(id);
}

export async function cancelUpload(id) {
  try {
    await ask(`uploads/${id}/job`, {method: "DELETE"});
    active.get(id)?.stop.abort();
  } catch (error) {
    toast(error.message, {isError: true});
  }
}

export async function removeUpload(id) {
  await ask(`uploads/${id}`, {method: "DELETE"});
  active.get(id)?.stop.abort();
  videos.delete(id);
  await withStore("files", "readwrite", store => store.delete(id)).catch(() => {});
}

export async function processUpload(id, {isRetry = false} = {}) {
  if (active.has(id)) return;
  const work = {stop: new AbortController(), isRetry, sends: 0};
  active.set(id, work);
  problems.delete(id);
  report(id, "Waiting");
  try {
    await follow(id, work);
  } catch (error) {
    if (!work.stop.signal.aborted) problems.set(id, error.message);
  }
  active.delete(id);
  tell("record", id);
}

/** Returns once the job has ended. Only the server can say so: a poll that fails is tried again. */
async function follow(id, work) {
  const {signal} = work.stop;
  let made;
  while (!signal.aborted) {
    const now = await ask(`uploads/${id}/job`).catch(error => { if (error.status < 500) throw error; });
    if (!now) {
      report(id, "The server does not answer. Trying again");
    } else if (needsVideo(now, work)) {
      report(id, "Waiting");
      const turn = sending.then(() => send(id, work));  // One at a time, in the order of adding.
      sending = turn.catch(() => {});
      if (await Promise.race([turn, pause(signal)])) continue;
    } else if (now.state === "working") {
      if (now.made.length !== made) tell("record", id);
      made = now.made.length;
      report(id, STEPS[now.progress?.step] ?? "Waiting", now.progress?.share);
    } else {
      return;
    }
    await pause(signal, now?.state === "working" ? POLL_MILLISECONDS : WAITING_MILLISECONDS);
  }
}

const needsVideo = ({state}, {isRetry}) => state === "unfinished" || (isRetry && ["failed", "cancelled"].includes(state));

/** Resolves to false if the server cannot take the video yet. */
async function send(id, work) {
  const url = `uploads/${id}/job`, file = await keptVideo(id), now = await ask(url).catch(() => {});
  if (!now || !needsVideo(now, work) || work.stop.signal.aborted) return false;  // Its turn may have come late.
  if (!file) throw new Error("This browser does not have the video. Add it again.");
  if (work.sends >= MOST_SENDS) throw new Error(`The server lost this video ${MOST_SENDS} times. Its log may say why.`);
  try {
    await sendVideo(url, file, share => report(id, "Sending", share), work.stop.signal);
  } catch (error) {
    if (error.status ? BUSY.includes(error.status) : ++work.sends < MOST_SENDS) return false;
    throw error;
  }
  work.sends++;
  work.isRetry = false;
  return true;
}

/** Resolves after that long, or when `signal` is aborted. */
const pause = (signal, milliseconds) => new Promise(resolve => {
  if (signal.aborted) return resolve();
  signal.addEventListener("abort", () => resolve(), {once: true});
  if (milliseconds) setTimeout(resolve, milliseconds);
});

function report(id, step, share = 0) {
  const work = active.get(id), now = Date.now() / 1000;
  if (step !== work.progress?.step) work.since = {now, share};
  if (step !== work.progress?.step || share > work.progress.share) {
    const pace = (now - work.since.now) / (share - work.since.share);
    work.progress = {step, share, secondsLeft: pace > 0 && pace * (1 - share)};
    tell("progress", id);
  }
}
