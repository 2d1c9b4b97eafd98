// Thumbnails that load while they are in sight, grids of them, and the button that adds a page.

import {element, errorNote, note} from "./elements.js";

// The server decodes each thumbnail, and a browser opens only six connections to it. Left to the
// browser, a hundred pictures would hold up the video, a search and the saving of an edit.
const AT_ONCE = 3;
const wanted = new Set();
let loading = 0;

const inSight = new IntersectionObserver(changes => {
  for (const {target, isIntersecting} of changes) wanted[isIntersecting ? "add" : "delete"](target);
  loadNext();
}, {rootMargin: "50%"});

/** A frame that gets the picture at `src`, and stays a plain ground if there is none. */
export function thumbnail(src, ...overlays) {
  const frame = element("span.thumbnail", {}, ...overlays);
  if (src) inSight.observe(Object.assign(frame, {src}));
  return frame;
}

function loadNext() {
  for (const frame of wanted) {
    if (loading === AT_ONCE) return;
    wanted.delete(frame);
    inSight.unobserve(frame);
    loading++;
    const picture = element("img", {alt: "", draggable: false, src: frame.src});
    picture.onload = picture.onerror = ({type}) => {
      if (type === "load") frame.prepend(picture);
      loading--;
      loadNext();
    };
  }
}

export const PAGE = 24;
export const grid = ariaLabel => element("ul.grid", {ariaLabel});

/** A picture with a `badge` and lines of words, all of them one link. `button` lies on the picture. */
export function card({href, picture, badge, button}, ...lines) {
  const shown = thumbnail(picture, badge && element("span.badge", {}, badge));
  return element("li.card", {}, element("a", {href}, shown, ...lines), button);
}

export const line = (kind, text) => text && element(`span.${kind}`, {dir: "auto"}, text);

/**
 * A button that calls `addPage()` when it is pressed or scrolled to. That resolves to the new cards
 * and whether there are more.
 */
export function moreButton(addPage, signal) {
  const problem = errorNote(), button = element("button.more", {onclick: more}, "Show more");
  const inSight = new IntersectionObserver(seen => {
    // Someone who comes by keyboard presses the button, and is taken to the first new card.
    if (seen.at(-1).isIntersecting && document.activeElement !== button) more();
  });
  let isBusy = false;

  async function more() {
    if (isBusy) return;
    isBusy = true;
    try {
      const {cards, hasMore} = await addPage();
      note(problem);
      if (document.activeElement === button) cards[0]?.querySelector("a").focus();
      button.hidden = !hasMore;
      inSight.unobserve(button);  // So that it is told again if the button is still in sight.
      inSight.observe(button);
    } catch (error) {
      note(problem, error.message);
    }
    isBusy = false;
  }

  inSight.observe(button);
  signal.addEventListener("abort", () => inSight.disconnect());
  return element("div.foot", {}, problem, button);
}
