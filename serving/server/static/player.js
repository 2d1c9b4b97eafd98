// A video element that shows a scene's thumbnail, and says why, when it cannot show the video.

import {element, note} from "./elements.js";

const UNPLAYABLE = "This browser cannot play the file, so each scene is shown as a still picture.";
// A browser rounds the time that it is asked for, and could land on the frame before the cut.
const INTO_THE_FRAME = 0.004;

export class Player {
  #box; #note; #still; #scene; #excuse; #wanted;

  constructor(box) {
    this.#box = box;
    this.#note = box.querySelector(".note");
    this.video = box.querySelector("video");
    this.video.onerror = () => this.giveUp();
    this.video.onloadedmetadata = () => {
      // With a codec that it lacks, HEVC for one, a browser plays the sound over a black picture.
      if (!this.video.videoWidth) this.giveUp();
      else if (this.#wanted) this.#start();
    };
  }

  get canPlay() { return !this.#excuse; }

  /** Starts afresh, with nothing left of the last video. With no `url`, the player is hidden. */
  load(url) {
    this.#scene = this.#excuse = this.#wanted = undefined;
    this.video.replaceChildren();
    if (url) this.video.src = url; else this.video.removeAttribute("src");
    this.video.load();
    this.#box.hidden = !url;
    this.#draw();
  }

  giveUp(excuse = UNPLAYABLE) {
    this.#excuse = excuse;
    this.#box.hidden = false;
    this.video.pause();
    this.#draw();
  }

  /** Names the scene whose thumbnail stands in for the video, should that be needed. */
  cue(scene) {
    this.#scene = scene;
    this.#draw();
  }

  play(scene) {
    this.cue(scene);
    this.#box.scrollIntoView({block: "nearest"});
    this.#wanted = scene;
    if (this.canPlay && this.video.readyState) this.#start();
  }

  #start() {
    this.video.currentTime = this.#wanted.start + INTO_THE_FRAME;
    this.video.play().catch(() => {});  // `onerror` reports a file that will not play.
  }

  #draw() {
    this.video.hidden = !this.canPlay;
    note(this.#note, this.#excuse);
    this.#still?.remove();
    if (this.canPlay || !this.#scene?.thumbnail) return;
    this.#still = element("img", {src: this.#scene.thumbnail, alt: this.#scene.caption});
    this.video.after(this.#still);
  }
}
