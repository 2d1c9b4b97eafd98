// A video element on Cutline's clock. When it cannot show the video it says why, and shows stills.

import {element, note, retryButton} from "./elements.js";
import {call} from "./server.js";

const UNPLAYABLE = "This browser cannot play the file, so each scene is shown as a still picture.";
// A browser rounds the time that it is asked for, and could land on the frame before the cut.
const INTO_THE_FRAME = 0.004;

/** Sends "time" whenever `time` has changed. */
export class Player extends EventTarget {
  video = element("video", {controls: true, playsInline: true, preload: "auto", ariaLabel: "The video"});
  #still = element("img", {hidden: true, alt: ""});
  #note = element("p.note", {role: "status", hidden: true});
  box = element("div.player", {}, element("div.screen", {}, this.video, this.#still), this.#note);
  #footage = {}; #subtitles = new Map(); #scene;
  #wanted;  // The seek that is not done yet.
  #stopsAt = Infinity;
  #clicked;  // The button that has the focus only because it was clicked.
  // Browsers disagree about a file whose clock starts after zero, so each is asked when it shows
  // the first frame. Cutline's time for that frame is `footage.firstFrame`.
  #firstFrameAt; #frameRequest;

  constructor(signal) {
    super();
    const {video} = this;
    video.onerror = () => this.#explain();
    video.onloadedmetadata = () => {
      // With a codec that it lacks, HEVC for one, a browser plays the sound over a black picture.
      if (video.videoWidth) return;
      if (this.#footage.isSound) this.#onFrame(0); else this.#giveUp(UNPLAYABLE);
    };
    video.ontimeupdate = () => this.dispatchEvent(new Event("time"));
    video.ondurationchange = video.onseeked = () => this.#goOn();
    video.onplay = () => { if (this.#wanted?.sought && !video.seeking) this.#wanted = undefined; };
    video.onpause = () => { if (!this.#wanted && video.paused) this.#stopsAt = Infinity; };
    signal.addEventListener("abort", () => this.load({}));
    document.addEventListener("pointerdown", ({target}) => { this.#clicked = target.closest("button"); }, {signal});
    document.addEventListener("keydown", event => this.#onKey(event), {signal});
  }

  get time() { return this.#wanted?.time ?? Math.max(0, this.video.currentTime - this.#offset); }

  get #offset() { return (this.#firstFrameAt ?? 0) - (this.#footage.firstFrame ?? 0); }

  /** Starts afresh with {url, firstFrame, isSound}, or with {excuse} for why there is no video. */
  load(footage) {
    this.#footage = footage;
    this.#wanted = this.#firstFrameAt = undefined;
    this.video.cancelVideoFrameCallback(this.#frameRequest);
    if (footage.url) this.video.src = footage.url; else this.video.removeAttribute("src");
    this.video.load();
    this.#watchFrames();
    this.#giveUp(footage.excuse);
  }

  set firstFrame(time) { this.#footage.firstFrame = time; }

  seek(time, {play = false, until = Infinity} = {}) {
    this.#wanted = {time, play};
    this.#stopsAt = until;
    this.#goOn();
    this.dispatchEvent(new Event("time"));
  }

  /** Names the scene whose thumbnail stands in for the video, should that be needed. */
  showStill(scene) {
    this.#scene = scene;
    this.#still.hidden = !this.video.hidden || !scene?.thumbnail;
    if (!this.#still.hidden) Object.assign(this.#still, {src: scene.thumbnail, alt: scene.text});
  }

  /** Returns the TextTrack called `label`, which now holds `cues`. */
  subtitles(label, cues) {
    const track = this.#subtitles.get(label)?.track ?? this.video.addTextTrack("subtitles", label);
    const mode = track.mode;
    this.#subtitles.set(label, {track, cues});
    track.mode = "hidden";  // A disabled track does not list its cues.
    for (const old of [...track.cues]) track.removeCue(old);
    for (const {start, end, text} of cues.filter(cue => cue.text)) {
      const plain = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
      track.addCue(new VTTCue(start + this.#offset, end + this.#offset, plain));
    }
    track.mode = mode;
    return track;
  }

  /** Space plays and pauses, unless it types, or presses a button that the keyboard has reached. */
  #onKey(event) {
    const {key, target} = event, {video} = this;
    if (key === "Tab") this.#clicked = null;
    if (key !== " " || event.ctrlKey || event.metaKey || event.altKey || video.hidden || !video.isConnected) return;
    if (target.closest("textarea, select, video, dialog, input:not([type=range])")) return;
    if (target.matches("button:not(.play, [role=tab])") && target !== this.#clicked) return;
    event.preventDefault();
    if (event.repeat) return;
    if (video.paused) video.play().catch(() => {}); else video.pause();
  }

  #watchFrames() {
    this.#frameRequest = this.video.requestVideoFrameCallback((_, {mediaTime}) => {
      this.#onFrame(mediaTime);
      this.#watchFrames();
    });
  }

  #onFrame(mediaTime) {
    if (this.#firstFrameAt === undefined) {
      this.#firstFrameAt = mediaTime;
      for (const [label, {cues}] of this.#subtitles) this.subtitles(label, cues);
      this.#goOn();
    } else if (!this.#wanted && this.time >= this.#stopsAt) {
      this.video.pause();
    }
  }

  #goOn() {
    const {video} = this, wanted = this.#wanted;
    if (!wanted || this.#firstFrameAt === undefined || video.hidden) return;
    const target = Math.max(0, wanted.time + this.#offset + INTO_THE_FRAME);
    // Chromium learns how late such a clock ends only as it reads on, and seeks no further than that.
    const reachable = Math.min(target, video.duration - INTO_THE_FRAME);
    if (reachable !== wanted.sought) {
      video.currentTime = wanted.sought = reachable;
    } else if (!video.seeking && (reachable === target || this.#offset < 0.5)) {
      this.#wanted = undefined;
      if (wanted.play) video.play().catch(() => {});  // A browser may want a click first.
    }
  }

  /** A video element gives one error for a codec that it lacks and for a server that has stopped. */
  async #explain() {
    const footage = this.#footage, time = this.time;
    const fault = footage.url?.startsWith("library/") &&
      await call(footage.url, {headers: {Range: "bytes=0-0"}, cache: "no-store"}).then(() => null, error => error);
    if (footage !== this.#footage) return;
    this.#wanted = {time};
    this.#giveUp(fault ? fault.message : UNPLAYABLE, fault && retryButton(() => {
      const reached = this.time;
      this.load(footage);
      this.seek(reached, {play: true});
      this.video.focus();
    }));
  }

  #giveUp(excuse, button) {
    if (excuse) this.video.pause();
    this.video.hidden = Boolean(excuse);
    note(this.#note, excuse, button);
    this.showStill(this.#scene);
  }
}
