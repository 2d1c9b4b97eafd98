// "Search your videos", which is shown when the server was given an index.

import {byId, counted, element, markOnly, say, sceneItem} from "./elements.js";
import {Player} from "./player.js";
import {ask} from "./server.js";

const player = new Player(byId("moment")), results = byId("results"), found = byId("found");
let latest;

/** Searches for what the address says, so that a reload, a bookmark and Back all work. */
async function search() {
  const query = byId("query").value = new URLSearchParams(location.search).get("q") ?? "";
  const turn = latest = Symbol();
  if (query) say(found, "Searching…");
  try {
    const {moments} = query ? await ask("library/search?q=" + encodeURIComponent(query)) : {moments: []};
    const {videos, scenes} = await summary();
    if (turn !== latest) return;
    player.load();
    results.replaceChildren(...moments.map(item));
    const holds = `${counted(scenes, "scene")} of ${counted(videos, "video")}`;
    say(found, moments.length ? `The best ${moments.length} among ${holds}.` : `The index holds ${holds}.`);
  } catch (error) {
    if (turn === latest) say(found, error.message, true);
  }
}

function item(moment, place) {
  const address = `library/scenes/${moment.scene}`;
  if (moment.available) moment.thumbnail = `${address}/thumbnail?time=${moment.time}`;
  const remark = !moment.available ? " (moved or changed)" : moment.damage ? " (damaged)" : "";
  const name = moment.video.split("/").slice(-2).join("/");
  const where = element("p", {className: "where", title: moment.video}, name + remark);

  function play() {
    markOnly(results, place);
    player.load(moment.available && `${address}/video`);
    if (!moment.available) {
      player.giveUp(`${moment.video} has been moved or changed. Run cutline index again.`);
    }
    player.play(moment);
  }

  return sceneItem(moment, where, play, async caption => {
    Object.assign(moment, await ask(`${address}/caption`, {caption}));
    await summary();
  });
}

async function summary() {
  const library = await ask("library"), link = byId("corrections");
  link.hidden = !library.corrections;
  link.textContent = `Save ${counted(library.corrections ?? 0, "correction")} as a training file`;
  return library;
}

byId("search").onsubmit = event => {
  event.preventDefault();
  history.pushState(null, "", "?q=" + encodeURIComponent(byId("query").value.trim()));
  search();
};

ask("settings").then(({has_index}) => {
  byId("library").hidden = !has_index;
  if (has_index) (window.onpopstate = search)();
}, () => {});  // The other section says that the server does not answer.
