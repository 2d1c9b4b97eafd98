// The chapters, scenes and transcript beside the player: lists that follow playback, of cues to edit.

import {thumbnail} from "./cards.js";
import {clock, element, errorNote, fill, iconButton, isEdited, isUnsure, note, singleClick, toast} from "./elements.js";
import {gatherButton} from "./moments.js";
import {noteInAddress} from "./router.js";
import {ask} from "./server.js";

const TABS = {
  chapters: {title: "Chapters", tracks: ["chapters"], absent: "This video has no chapters."},
  scenes: {title: "Scenes", tracks: ["scenes"], absent: "This video has no scenes."},
  transcript: {title: "Transcript", tracks: ["text", "descriptions", "speech"], absent: "No speech or text is known for this video."},
};
const READING_MILLISECONDS = 6000;  // How long the list stays put after someone has moved in it.

/** The place of the last cue that has begun at `time`, or -1. */
export const placeAt = (cues, time) => cues.findLastIndex(cue => cue.start <= time + 1e-3);

export class CueLists {
  #find = element("input", {type: "search", placeholder: "Find in this list", ariaLabel: "Find in this list"});
  #panel = element("div.rows", {id: "rows", role: "tabpanel"});
  #tabs = element("div.tabs", {role: "tablist", ariaLabel: "What is in the video"});
  #noMatch = element("p.faint", {role: "status"});
  box = element("section.side", {ariaLabel: "Contents"}, this.#tabs, this.#find, this.#panel);
  #context; #player; #chosen; #entries = []; #rows = new Map(); #now; #touched = -Infinity;

  /** `context` is what `cueRow` takes, but for the cue itself. */
  constructor(player, context, chosen) {
    [this.#player, this.#context] = [player, context];
    fill(this.#tabs, ...Object.entries(TABS).map(([name, {title}]) => element("button",
      {id: `tab-${name}`, role: "tab", "aria-controls": "rows", onclick: () => this.#choose(name)}, title)));
    this.#tabs.onkeydown = event => this.#step(event, [...this.#tabs.children], "ArrowLeft", "ArrowRight")?.click();
    this.#panel.onkeydown = event =>
      this.#step(event, [...this.#panel.querySelectorAll("li:not([hidden]) > .play")], "ArrowUp", "ArrowDown");
    for (const type of ["wheel", "touchmove", "pointerdown", "keydown"]) {
      this.#panel.addEventListener(type, () => { this.#touched = performance.now(); }, {passive: true});
    }
    this.#find.oninput = () => this.#filter();
    player.addEventListener("time", () => this.#follow());
    this.#chosen = Object.hasOwn(TABS, chosen) ? chosen : "scenes";
  }

  /** Draws the chosen tab. Rows that exist already are kept, with what is being typed in them. */
  draw() {
    const {source} = this.#context, tab = TABS[this.#chosen], focused = document.activeElement;
    for (const button of this.#tabs.children) {
      const isChosen = button.id === `tab-${this.#chosen}`;
      Object.assign(button, {ariaSelected: String(isChosen), tabIndex: isChosen ? 0 : -1});
    }
    this.#panel.setAttribute("aria-labelledby", `tab-${this.#chosen}`);
    this.#entries = tab.tracks.flatMap(track => (source.tracks[track] ?? []).map((cue, place) => {
      if (!this.#rows.has(cue)) this.#rows.set(cue, cueRow({...this.#context, track, place}));
      return {start: cue.start, track, cue, row: this.#rows.get(cue)};
    })).sort((a, b) => a.start - b.start);
    const scrolled = this.#panel.scrollTop, list = element("ol");
    for (const {row} of this.#entries) list.append(row);
    const isComing = source.isUnfinished && !tab.tracks.every(track => track in source.tracks);
    fill(this.#panel, this.#entries.length ? list : element("p.faint", {}, isComing ? "This is not made yet." : tab.absent), this.#noMatch);
    this.#panel.scrollTop = scrolled;
    if (this.#panel.contains(focused)) focused.focus({preventScroll: true});
    this.#filter();
    this.#follow();
  }

  /** Has the list go to where the player is, also if someone has just moved in it. */
  catchUp() {
    this.#touched = -Infinity;
    this.#follow(true);
  }

  #choose(name) {
    this.#chosen = name;
    noteInAddress("tab", name);
    this.draw();
    this.catchUp();
  }

  #filter() {
    const words = this.#find.value.trim().toLocaleLowerCase();
    for (const {cue, row} of this.#entries) row.hidden = !cue.text.toLocaleLowerCase().includes(words);
    fill(this.#noMatch, words && this.#entries.every(({row}) => row.hidden) && "No line has these words.");
  }

  /** The entry that began last, unless it did so during a spoken line: then that line. */
  #current() {
    const begun = this.#entries.slice(0, placeAt(this.#entries, this.#player.time) + 1);
    const last = begun.at(-1), spoken = begun.findLast(({track}) => track === "speech");
    return spoken && last.start < spoken.cue.end ? spoken : last;
  }

  #follow(always = false) {
    const row = this.#current()?.row, panel = this.#panel;
    if (row === this.#now && !always) return;
    if (this.#now) this.#now.ariaCurrent = null;
    this.#now = row;
    if (!row) return;
    row.ariaCurrent = "true";
    const isInUse = performance.now() - this.#touched < READING_MILLISECONDS || document.activeElement.matches(".rows form *");
    const top = row.offsetTop - panel.scrollTop;
    if (isInUse || row.hidden || (top >= 0 && top + row.offsetHeight <= panel.clientHeight)) return;
    panel.scrollTop = row.offsetTop - (panel.clientHeight - row.offsetHeight) / 3;
  }

  /** Moves the focus among `items` for an arrow key, Home or End, and returns where it went. */
  #step(event, items, back, forth) {
    const place = items.indexOf(event.target);
    const next = items[{[back]: place - 1, [forth]: place + 1, Home: 0, End: items.length - 1}[event.key]];
    if (place < 0 || !next || event.altKey || event.metaKey) return;
    event.preventDefault();
    next.focus();
    return next;
  }
}

const KINDS = {text: "On screen", descriptions: "Description"};
const NOUNS = {scenes: "caption", chapters: "title", descriptions: "description"};

// What is typed and not yet saved outlives a reload, and a visit to another view.
const drafts = {
  get(key) { try { return sessionStorage.getItem(key); } catch { return null; } },
  set(key, text) { try { sessionStorage.setItem(key, text); } catch {} },
  remove(key) { try { sessionStorage.removeItem(key); } catch {} },
};

/** `source` is as for `watch`. `place` is the cue's in its track. */
function cueRow({source, track, place, onPlay, onEdited, signal}) {
  const cue = source.tracks[track][place], row = element(`li.cue.${track}`), noun = NOUNS[track] ?? "words";
  const draftKey = JSON.stringify([source.key, track, cue.start, cue.id]), expectedKey = `${draftKey} replaces`;
  const span = {start: cue.start, end: cue.end};
  const gather = source.video && gatherButton({...source.video, ...span, origin: {track, cues: [cue.id], ...span}}, signal);

  function show() {
    const edited = isEdited(cue), at = clock(cue.start);
    const words = element("span.words", {},
      element("span.faint", {}, element("time", {}, at), KINDS[track] && ` · ${KINDS[track]}`,
        edited && element("span.tag", {}, "Edited"),
        track === "scenes" && isUnsure(cue) && element("span.tag.warning", {title: "The model is unsure of this caption"}, "Unsure")),
      element("span.said", {dir: "auto"}, cue.text || "(removed)"),
      edited && element("span.faint.original", {dir: "auto"}, `Was: ${cue.original}`));
    fill(row, element("button.play", {onclick: () => onPlay(cue)}, track === "scenes" && thumbnail(cue.thumbnail), words),
      element("span.actions", {},
        edited && iconButton("undo", "Undo the edit", singleClick(undo), `${noun} at ${at}`),
        iconButton("edit", `Edit the ${noun}`, () => edit(cue.text, cue.text).select(), at), gather));
  }

  function settle(saved) {
    Object.assign(cue, saved);
    const hadFocus = row.contains(document.activeElement);
    show();
    if (hadFocus) row.querySelector(".edit").focus();
    onEdited(track);
  }

  /** Resolves to the cue as stored, if the write failed because that is not what this tab shows. */
  const newerThanShown = async error => error.status === 409 && await source.reread(track, cue).catch(() => null);

  async function undo() {
    try {
      settle(await ask(`${source.cueUrl(track, cue)}/undo`, {json: {expected: cue.text}}));
    } catch (error) {
      const newer = await newerThanShown(error);
      if (newer) settle(newer);
      toast(newer ? `Meanwhile this was changed to “${newer.text}”, so nothing was undone.` : error.message, {isError: true});
    }
  }

  /** `expected` is the text that the person saw before typing, which alone may be replaced. */
  function edit(text, expected, takesFocus = true) {
    const keepDraft = () => { drafts.set(draftKey, field.value); drafts.set(expectedKey, expected); };
    const field = element("textarea", {
      value: text, rows: 3, dir: "auto", required: track === "scenes", ariaLabel: `The ${noun} at ${clock(cue.start)}`,
      oninput: keepDraft,
    });
    const close = saved => { drafts.remove(draftKey); drafts.remove(expectedKey); settle(saved); };
    const problem = errorNote();
    const form = element("form", {}, field, problem, element("p.row.end", {},
      element("button", {type: "button", onclick: () => close(cue)}, "Cancel"), element("button.primary", {}, "Save")));
    field.onkeydown = event => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") form.requestSubmit(); else close(cue);
    };
    form.onsubmit = async event => {
      event.preventDefault();
      if (field.readOnly) return;
      field.readOnly = true;
      try {
        close(await ask(source.cueUrl(track, cue), {json: {text: field.value, expected}}));
      } catch (error) {
        const newer = await newerThanShown(error);
        if (newer) expected = Object.assign(cue, newer).text;
        keepDraft();
        note(problem, newer ? `Meanwhile this was changed to “${newer.text}”. Save again to replace that.` : error.message);
        form.scrollIntoView({block: "nearest"});
      }
      field.readOnly = false;
    };
    fill(row, form);
    if (takesFocus) {
      field.focus({preventScroll: true});
      form.scrollIntoView({block: "nearest"});
    }
    return field;
  }

  const draft = drafts.get(draftKey);
  if (draft === null) show(); else edit(draft, drafts.get(expectedKey) ?? cue.text, false);
  return row;
}
