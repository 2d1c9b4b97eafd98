// The views of the index: its videos by folder, what a search finds, and one video.

import {PAGE, card, grid, line, moreButton} from "./cards.js";
import {
  clock, counted, element, emptyState, errorNote, fileName, fill, folderOf, heading, icon, isEdited, marked, note, span,
} from "./elements.js";
import {gatherButton, lookUp} from "./moments.js";
import {keepForBack, onReturn} from "./router.js";
import {ask} from "./server.js";
import {watch} from "./watch.js";

const LARGEST_PAGE = 200;  // That the server gives.

export async function libraryView(box, _, signal) {
  const counts = await ask("library"), {videos, scenes} = counts, folders = element("div");
  const training = element("a.button", {id: "corrections", href: "library/corrections.csv"});
  const captions = new Map();
  let offset = 0, folder, list;

  async function addPage() {
    const page = await ask(`library/videos?offset=${offset}&limit=${2 * PAGE}`);
    offset += page.videos.length;
    const cards = page.videos.map(video => {
      if (folder !== folderOf(video.path)) {
        folder = folderOf(video.path);
        list = grid(`Videos in ${fileName(folder)}`);
        folders.append(element("h2.folder", {}, line("title", fileName(folder) || "/"), line("faint", folderOf(folder))), list);
      }
      captions.set(video.path, element("span.faint", {dir: "auto"}, marked(video, video.caption)));
      return list.appendChild(videoCard(video, captions.get(video.path)));
    });
    return {cards, hasMore: page.has_more};
  }

  function offerTraining({corrections}) {
    training.hidden = !corrections;
    fill(training, icon("save"), `Save ${counted(corrections, "correction")} for training`);
  }

  async function reread() {
    offerTraining(await ask("library"));
    for (let from = 0; from < offset; from += LARGEST_PAGE) {
      const page = await ask(`library/videos?offset=${from}&limit=${Math.min(LARGEST_PAGE, offset - from)}`);
      for (const video of page.videos) captions.get(video.path)?.replaceChildren(marked(video, video.caption));
    }
  }

  const {hasMore} = await addPage();
  offerTraining(counts);
  onReturn(box, reread, signal);
  keepForBack(box);
  fill(box,
    heading("Library", element("p.faint", {id: "found"}, `${counted(videos, "video")}, ${counted(scenes, "scene")}`), training),
    !offset && emptyState("library", "The index has no videos yet",
      element("p", {}, "Run ", element("code", {}, "cutline index FOLDER"), ", and then reload this page.")),
    folders, hasMore && moreButton(addPage, signal));
}

function videoCard(video, caption) {
  const remark = !video.available ? "Moved, changed or away" : video.damage && "Damaged";
  return card(
    {href: `?video=${video.id}`, picture: video.available && pictureAt(video.id, video.poster), badge: clock(video.duration)},
    line("title", fileName(video.path)), caption, line("tag.warning", remark));
}

const MATCHES = {speech: "Said", text: "On screen"};

/** What a search finds: the moments that fit, and on request the nearest of those that do not. */
export async function resultsView(box, parameters, signal) {
  const query = parameters.get("q"), found = element("p.faint", {id: "found", role: "status"}, "Searching…");
  const fitting = results(box, query, true, signal), nearest = results(box, query, false, signal);
  const rest = element("div"), problem = errorNote();
  const offer = element("button", {id: "nearest", onclick: showNearest}, "Show the nearest");

  async function addFitting() {
    const page = await fitting.addPage(), count = fitting.list.children.length;
    found.textContent = page.hasMore ? `The best ${count} moments` : count ? counted(count, "moment") : "Nothing fits";
    if (page.hasMore) return page;
    fill(rest, count ? element("div.foot", {}, element("p.faint", {}, "Nothing else fits."), offer, problem)
      : emptyState("search", "Nothing in the library fits",
        element("p", {}, "Try other words, or look at the moments that come nearest."), offer, problem));
    return page;
  }

  async function showNearest() {
    offer.onclick = null;
    try {
      const {hasMore} = await nearest.addPage();
      const title = element("h2.folder", {tabIndex: -1}, "Nearest", line("faint", "These probably do not show it"));
      fill(rest, title, nearest.list, hasMore && moreButton(nearest.addPage, signal));
      title.focus();
    } catch (error) {
      note(problem, error.message);
      offer.onclick = showNearest;
    }
  }

  keepForBack(box);
  fill(box, heading(`“${query}”`, found), fitting.list, rest);
  if ((await addFitting()).hasMore) rest.before(moreButton(addFitting, signal));
}

/** A grid of the moments that fit, or of those that do not, and a function that adds a page to it. */
function results(box, query, fit, signal) {
  const list = grid(fit ? "Moments that fit, best first" : "The nearest moments"), seen = new Set(), shown = [];
  let offset = 0;
  list.id = fit ? "results" : "nearest-results";

  async function addPage() {
    const page = await ask(`library/search?${new URLSearchParams({q: query, offset, limit: PAGE, only_fitting: fit})}`, {signal});
    const isNew = ({video, start}) => seen.size < seen.add(`${start} ${video}`).size;
    const moments = page.moments.filter(moment => moment.fits === fit && isNew(moment));
    const cards = await resultCards(moments, shown, signal);
    offset += page.moments.length;
    list.append(...cards);
    return !cards.length && page.has_more ? addPage() : {cards, hasMore: page.has_more};
  }

  onReturn(box, async () => {
    const found = await lookUp(shown.map(({moment}) => moment));
    found.forEach((now, place) => now.origin && shown[place].show(now));
  }, signal);
  return {list, addPage};
}

/** Resolves to a card for each result. `shown` gains a {moment, show(cue)} for each text on them. */
async function resultCards(results, shown, signal) {
  const wordsOf = result => result.quote && result.matched.find(kind => kind in MATCHES);
  const momentOf = ({video_id: video, digest, video: path, start, end}) => ({video, digest, name: fileName(path), start, end});
  const quoting = results.filter(wordsOf);
  const quoted = await lookUp(quoting.map(result =>
    ({...momentOf(result), text: result.quote, origin: {track: wordsOf(result), start: result.start, end: result.end}})));

  return results.map(result => {
    const {video_id: video, start, end, available} = result, match = wordsOf(result);
    const scene = {...momentOf(result), origin: {track: "scenes", cues: [result.scene], start, end}};
    const words = match && {...momentOf(result), origin: quoted[quoting.indexOf(result)].origin};
    const caption = element("span.title", {dir: "auto"}), edited = line("tag", "Edited");
    const quote = element("q", {dir: "auto"}, result.quote);

    function showScene(cue) {
      [caption.textContent, edited.hidden] = [marked(cue) || scene.name, !isEdited(cue)];
    }

    showScene({...result, text: result.caption});
    shown.push({moment: scene, show: showScene});
    if (words?.origin) shown.push({moment: words, show: cue => fill(quote, cue.text)});
    return card({
      href: `?${new URLSearchParams({video, t: start, tab: match ? "transcript" : "scenes"})}`,
      picture: available && pictureAt(video, result.time),
      badge: span(result),
      button: available && gatherButton(words?.origin ? words : scene, signal),
    },
    caption, match && element("span.quote", {}, line("faint", `${MATCHES[match]}: `), quote),
    line("faint.where", scene.name), edited,
    line("tag.warning", !available ? "Moved, changed or away" : result.damage && "Damaged"));
  });
}

export const pictureAt = (video, time) => `library/videos/${video}/thumbnail?time=${time.toFixed(3)}`;
export const askForVideo = id => ask(`library/videos/${encodeURIComponent(id)}`);

/** What `Player.load` takes. */
export const footageOf = video => ({
  url: video.available && `library/videos/${video.id}/file`,
  excuse: !video.available && `${video.path} has been moved or changed, or its drive is away. Run cutline index again.`,
  firstFrame: video.tracks.scenes?.[0]?.start,
});

export async function videoView(box, parameters, signal) {
  const video = await askForVideo(parameters.get("video"));
  for (const scene of video.available ? video.tracks.scenes ?? [] : []) {
    scene.thumbnail = pictureAt(video.id, (scene.start + scene.end) / 2);
  }

  watch(box, parameters, signal, {
    key: video.path,
    url: `library/videos/${video.id}`,
    video: video.available && {video: video.id, digest: video.digest, name: fileName(video.path)},
    name: fileName(video.path),
    where: folderOf(video.path),
    home: "?",
    duration: video.duration,
    tracks: video.tracks,
    footage: footageOf(video),
    notes: video.damage ? [`This file is ${video.damage}.`] : [],
    cueUrl: (_, cue) => `library/cues/${cue.id}`,
    reread: async (track, cue) => (await askForVideo(video.id)).tracks[track].find(({id}) => id === cue.id),
  });
}
