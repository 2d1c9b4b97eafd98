// The dialogs that save a video's tracks, and gathered moments, as files. The server supplies the words.

import {counted, dialog, element, fill, select, toast} from "./elements.js";
import {currentOf, moments, refreshMoments} from "./moments.js";
import {call, download} from "./server.js";

export const TRACK_TITLES = {
  scenes: "Scene captions", speech: "Speech", text: "Text on screen", chapters: "Chapters",
  descriptions: "Descriptions", shots: "Shots",
};
const TRANSCRIPTS = {html: "Web page (HTML)", markdown: "Markdown", text: "Plain text", json: "JSON"};
const SUBTITLES = {srt: "Subtitles (SRT)", vtt: "Subtitles (WebVTT)"};
const EDIT_LISTS = {
  edl: "Edit list (EDL)", fcpxml: "Edit list (Final Cut Pro XML)", otio: "Edit list (OpenTimelineIO)", csv: "Table (CSV)",
};
const SUFFIXES = {markdown: "md", text: "txt", training: "csv"};

const labelled = (text, field) => element("label", {}, text, field);

export function saveTracks(source) {
  const made = Object.entries(TRACK_TITLES).filter(([name]) => source.tracks[name]?.length);
  const what = select({all: "The whole transcript", ...Object.fromEntries(made)}, {id: "what", onchange: offerFormats});
  const format = select({}, {id: "format"});

  function offerFormats() {
    const formats = what.value === "all" ? TRANSCRIPTS : {
      ...what.value !== "shots" && SUBTITLES,
      ...what.value === "scenes" && {training: "Captions to train on (CSV)"},
      ...source.video && EDIT_LISTS,
      json: "JSON",
    };
    fill(format, ...select(formats).children);
    format.selectedIndex = 0;
  }

  offerFormats();
  dialog("Save as a file", [labelled("What", what), labelled("Format", format)], "Save", async signal => {
    const wanted = new URLSearchParams({format: format.value, ...what.value !== "all" && {track: what.value}});
    const stem = source.name.replace(/\.[^.]*$/, "") + (what.value === "all" ? "" : `.${what.value}`);
    download(await call(`${source.url}/export?${wanted}`, {signal}), `${stem}.${SUFFIXES[format.value] ?? format.value}`);
  });
}

export function saveMoments() {
  const format = select({clips: "Video clips (MP4 files in a ZIP)", ...EDIT_LISTS}, {id: "format"});
  const handles = element("input", {id: "handles", type: "number", min: 0, max: 60, step: "any", value: 0, required: true});
  const fields = [labelled("Format", format), labelled("Extra seconds before and after each (handles)", handles)];
  dialog(`Save ${counted(moments().length, "moment")}`, fields, "Save", async signal => {
    await refreshMoments();
    const problems = moments().map(moment => currentOf(moment).problem).filter(Boolean);
    if (problems.length === moments().length) throw new Error(problems[0]);
    const json = {moments: moments().filter(moment => !currentOf(moment).problem), format: format.value, handles: handles.valueAsNumber};
    download(await call("library/export", {json, signal}), `moments.${json.format === "clips" ? "zip" : json.format}`);
    if (problems.length) toast(`Saved all but ${counted(problems.length, "moment")}. ${problems[0]}.`, {isError: true});
  });
}
