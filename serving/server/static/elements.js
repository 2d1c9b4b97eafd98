// Small pieces of the page. Captions and file names only ever go in as text.

export const byId = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function say(line, text, isError = false) {
  line.textContent = text;
  line.ariaBusy = false;
  line.classList.toggle("error", isError);
}

/** Shows the note if there is a text, and hides it otherwise. */
export function note(box, text) {
  box.textContent = text || "";
  box.hidden = !text;
}

export function clock(seconds) {
  const whole = Math.floor(seconds), two = n => String(n % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(whole)}`;
}

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function markOnly(list, place) {
  [...list.children].forEach((item, n) => {
    item.classList.toggle("now", n === place);
    item.ariaCurrent = n === place ? "true" : null;
  });
}

/**
 * A list item for {start, end, caption, thumbnail}: a picture that calls `onPlay`, and a caption
 * that can be corrected. `onCorrect(text)` may reject, and then what was typed stays in the field.
 */
export function sceneItem(scene, where, onPlay, onCorrect) {
  const span = `${clock(scene.start)} – ${clock(Math.max(scene.end, scene.start + 1))}`;
  const picture = element("button", {className: "thumbnail", onclick: onPlay}, element("time", {}, span));
  if (scene.thumbnail) picture.style.backgroundImage = `url("${scene.thumbnail}")`;
  const words = element("div", {className: "words"});

  function show() {
    picture.ariaLabel = `Play ${span}: ${scene.caption}`;
    const correct = element("button", {className: "correct", onclick: edit}, "Correct");
    correct.ariaLabel = `Correct the caption: ${scene.caption}`;
    const caption = element("p", {className: "caption"}, scene.caption);
    words.replaceChildren(element("div", {}, caption, where), correct);
    return correct;
  }

  function edit() {
    const field = element("input", {
      value: scene.caption, required: true, maxLength: 2000, ariaLabel: `Caption for ${span}`,
      onkeydown: event => { if (event.key === "Escape") show().focus(); },
    });
    const problem = element("p", {role: "alert", className: "note", hidden: true});
    const form = element("form", {className: "row"}, field,
      element("button", {className: "primary"}, "Save"),
      element("button", {type: "button", onclick: () => show().focus()}, "Cancel"), problem);
    form.onsubmit = async event => {
      event.preventDefault();
      try {
        await onCorrect(field.value);
        show().focus();
      } catch (error) {
        note(problem, error.message);
      }
    };
    words.replaceChildren(form);
    field.select();
    field.focus();
  }

  show();
  return element("li", {className: "scene"}, picture, words);
}
